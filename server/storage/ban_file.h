// The file `bans` of a data directory. Each change replaces the whole of it, by a rename.
#pragma once
#include "server/storage/data_dir.h"

// Adds none if there is no such file.
bool tum_read_ban_file(const tum_data_dir_options *options, tum_bans *bans, tum_fault *fault);
// Durable on return.
bool tum_write_ban_file(const tum_data_dir_options *options, tum_bans *bans, tum_fault *fault);
