// A journal holds commands, so one from an earlier version must be played with the meaning that it had then.
#pragma once
#include "server/commands/call.h"

// Call just before executing `call`, which `version` journalled. It may change the call's params in place, and
// `sender`, which is the call's. It may first execute another command.
void tum_upgrade_command(const char *version, const tum_call *call, tum_sender *sender);
