#include "server/hosting/messages.h"

#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/hosting/room.h"

// A message is held in the history, whose buffer doubles, and in queues, and is then copied to a snapshot.
enum { MEMORY_PER_BYTE = 4 };

bool tum_send_message(tum_call *call) {
    const msgpack_object *data = call->values[TUM_MESSAGE_DATA].object;
    const tum_value *to = &call->values[TUM_MESSAGE_TO];
    bool is_admin = call->sender->role >= TUM_ROLE_ADMIN;
    if (to->object && !is_admin)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "to: a player's message goes only to the world's admins");

    size_t size = tum_packed_size(data);
    int max_bytes = is_admin ? TUM_MAX_ADMIN_DATA_BYTES : TUM_MAX_DATA_BYTES;
    if (size > (size_t)max_bytes)
        return tum_refuse(call->fault, TUM_CODE_LIMIT, "data: got %zu bytes; the limit is %d", size, max_bytes);
    if (!tum_claim_for_call(call, MEMORY_PER_BYTE * size, TUM_MEMORY_INPUT)) return false;

    tum_replicator *replicator = call->session->rpc.target->replicator;
    const char *sender = call->sender->player.text;
    uint32_t recipients = 0;
    if (is_admin)
        recipients = tum_message_players(replicator, &call->session->subscriber, sender,
                                         to->object ? TUM_NAME(to->text) : NULL, data);
    else if (!tum_message_admins(replicator, sender, data, tum_now_ns(), &recipients, call->fault))
        return false;
    tum_put_uint(tum_key(call->result, "recipients"), recipients);
    return true;
}
