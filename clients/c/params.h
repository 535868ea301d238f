// Turns a template such as "{body: %s, force: [0, %f, 0]}" and its arguments into MessagePack.
#pragma once
#include <stdarg.h>
#include <tumble/client.h>

#include "protocol/writer.h"

// Appends one map, with `seq` added unless it is 0. On failure, part of it may have been written.
bool tum_params_write(tum_writer *out, const char *template, va_list *arguments, uint64_t seq, tum_client_error *error);
