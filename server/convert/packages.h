// Finds the files that a robot's description names.
#pragma once
#include "core/base/memory.h"
#include "protocol/errors.h"

// Each is NAME=DIR, as the user gave it.
typedef TUM_ARRAY(const char *) tum_packages;

// `name` is a path from the folder of `urdf_path`, or a package:// or file:// URL. Returns a path to be given to
// free(), or NULL with a refusal.
char *tum_find_robot_file(const char *urdf_path, const tum_packages *packages, const char *name, tum_fault *fault);
