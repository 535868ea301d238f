// One connection to PostgreSQL, through libpq. It connects when it is first used, and again after a failure. One
// thread uses it at a time. No message that it gives has the password in it.
#pragma once
#include <libpq-fe.h>

#include "protocol/writer.h"
#include "server/journal/segment.h"

// What the connections of a process share.
typedef struct {
    char *url;      // a connection string of libpq
    char *password; // that it holds, or NULL
    char application[32];
    uint32_t timeout_seconds; // for which the database may be silent, or a lock be waited for
} tum_database_options;

// Copies `url`. Refuses one that libpq can't read, without repeating any of it.
bool tum_database_options_init(tum_database_options *options, const char *url, uint32_t timeout_seconds,
                               tum_fault *fault);
void tum_database_options_free(tum_database_options *options);
// Whether a server answers, and is past starting up. It may still refuse this user.
bool tum_database_is_up(const tum_database_options *options);

// Start from zero and the first two.
typedef struct {
    const tum_database_options *options;
    bool skips_sync; // its commits don't wait for the disk, so a crash of the database may undo them

    PGconn *connection;
    uint64_t connects; // so far; a session's state, such as LISTEN, goes with each

    // Of the last statement that failed.
    bool is_in_doubt; // it was sent, and may have committed
    char sql_state[6];
} tum_database;

void tum_database_close(tum_database *database);

// ---- Parameters, which go apart from the SQL, in binary

typedef struct {
    Oid type;
    const void *data; // NULL for one that fits in `own`
    size_t size;
    uint8_t own[8];
} tum_sql_value;

tum_sql_value tum_sql_int(uint64_t value);
tum_sql_value tum_sql_real(double value);
tum_sql_value tum_sql_bool(bool value);
tum_sql_value tum_sql_text(const char *text);
tum_sql_value tum_sql_bytes(tum_bytes bytes);

// An array of int8 or of bytea. Start from zero, and free its `bytes`.
typedef struct {
    tum_writer bytes;
    uint32_t count;
} tum_sql_array;
void tum_sql_add_int(tum_sql_array *array, uint64_t value);
void tum_sql_add_bytes(tum_sql_array *array, tum_bytes bytes);
tum_sql_value tum_sql_ints(tum_sql_array *array);
tum_sql_value tum_sql_byte_strings(tum_sql_array *array);

// ---- Statements

// Runs one statement, which commits by itself. Returns its rows, for PQclear, or NULL after refusing with
// `unavailable`.
PGresult *tum_run_sql(tum_database *database, tum_fault *fault, const char *sql, const tum_sql_value *values,
                      size_t count);
#define tum_query(database, fault, sql, ...)                                                                           \
    tum_run_sql(database, fault, sql, (tum_sql_value[]){__VA_ARGS__},                                                  \
                sizeof((tum_sql_value[]){__VA_ARGS__}) / sizeof(tum_sql_value))
// Clears the rows of a statement that is run for its effect, and says whether it succeeded.
bool tum_succeeded(PGresult *rows);

// A row of a result, read from left to right. NULL reads as zero, or as empty.
typedef struct {
    const PGresult *rows;
    int row, column;
} tum_sql_row;
#define FOR_EACH_ROW(name, result)                                                                                     \
    for (tum_sql_row name = {.rows = (result)}; name.row < PQntuples(name.rows); name.row++, name.column = 0)

tum_bytes tum_next_bytes(tum_sql_row *row);
// Of any width, or a boolean.
uint64_t tum_next_int(tum_sql_row *row);
double tum_next_real(tum_sql_row *row);
// Cuts it to fit.
void tum_next_text(tum_sql_row *row, char *text, size_t capacity);
