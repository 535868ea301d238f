// Valid inputs, written in the C client's templates. A target that includes this links tumble_client.
#pragma once
#include "clients/c/params.h"
#include "tests/fuzz/fuzz.h"

__attribute__((format(printf, 2, 3))) static inline void put_template(tum_writer *out, const char *template, ...) {
    va_list arguments;
    va_start(arguments, template);
    fuzz_require(tum_params_write(out, template, &arguments, 0, &(tum_client_error){0}));
    va_end(arguments);
}
