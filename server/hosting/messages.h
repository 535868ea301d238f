// The handler of message.send. A message changes no world, so no journal records it.
#pragma once
#include "server/commands/call.h"

bool tum_send_message(tum_call *call);
