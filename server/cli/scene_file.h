// Scene files: JSON with the same definitions as the wire.
#pragma once
#include "server/commands/instance.h"

// NULL is a refusal, whose message names the file, the place and the cause.
tum_instance *tum_load_scene_file(const char *path, const tum_instance_config *config, tum_fault *fault);
