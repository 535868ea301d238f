// The methods that the command table leaves to the host: those that concern connections and the set of worlds.
#pragma once
#include "server/commands/call.h"

// By tum_hosted.
extern tum_handler *const tum_hosted_handlers[TUM_HOSTED_METHODS];
