// The server's log: one line for each entry, on standard error. Safe from any thread.
#pragma once

typedef enum { TUM_LOG_INFO, TUM_LOG_WARNING, TUM_LOG_ERROR } tum_log_level;
typedef enum { TUM_LOG_TEXT, TUM_LOG_JSON } tum_log_format;

// Before any other thread starts.
void tum_set_log_format(tum_log_format format);
tum_log_format tum_current_log_format(void);

// Nothing in the message can end its line or steer a terminal. Still, pass a client's text through tum_quote, which
// shortens it and shows where it ends.
void tum_log(tum_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
