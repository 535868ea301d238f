// The methods that concern other clients, which the host carries out.
#include "server/commands/methods.h"

const tum_method tum_message_send_method = {
    .name = "message.send",
    .about = "Sends a `message` event: from a player to the world's admins, or from an admin to the world's clients. "
             "A player may send 60 a second.",
    .role = TUM_ROLE_PLAYER,
    .params = SCHEMA([TUM_MESSAGE_DATA] =
                         FIELD("data", DATA, "As MessagePack, up to 1 KiB from a player and 64 KiB from an admin.",
                               .high = TUM_MAX_ADMIN_DATA_BYTES, REQUIRED),
                     [TUM_MESSAGE_TO] =
                         FIELD("to", TEXT, "For an admin: the player. By default, every other client.", NAME_SIZE)),
    .result = SCHEMA(FIELD("recipients", INTEGER, "The subscribed connections that it was queued for.", REQUIRED)),
    .hosted = TUM_HOSTED_MESSAGE,
};
