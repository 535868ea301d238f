// The server's log: one line for each entry, on standard error. Safe from any thread.
#pragma once

typedef enum { TUM_LOG_INFO, TUM_LOG_WARNING, TUM_LOG_ERROR } tum_log_level;

// Pass a client's text through tum_quote.
void tum_log(tum_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
