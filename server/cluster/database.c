#include "server/cluster/database.h"

#include <assert.h>
#include <endian.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>

// The types' numbers in pg_type, which never change.
enum {
    BOOL_TYPE = 16,
    BYTEA_TYPE = 17,
    INT8_TYPE = 20,
    TEXT_TYPE = 25,
    FLOAT8_TYPE = 701,
    BYTEA_ARRAY_TYPE = 1001,
    INT8_ARRAY_TYPE = 1016
};

enum {
    MAX_VALUES = 16,
    BINARY = 1,
    ARRAY_HEADER_WORDS = 5,
    SLOWEST_BYTES_PER_MS = 4 << 10, // a large statement is given time to be stored at this rate
};

#define CONNECT_TIMEOUT_SECONDS "2" // the least that libpq takes

// ---- Options

static char *copy_text(const char *text) { return tum_copy(text, strlen(text) + 1); }

// In a URL, a password with a raw @ or / in it is cut short, and its rest lands in parts that errors repeat.
static bool may_hold_password(const PQconninfoOption *option) {
    if (!strcmp(option->keyword, "port")) return option->val[strspn(option->val, "0123456789,")];
    return (!strcmp(option->keyword, "host") || !strcmp(option->keyword, "dbname")) && strchr(option->val, '@');
}

bool tum_database_options_init(tum_database_options *options, const char *url, uint32_t timeout_seconds,
                               tum_fault *fault) {
    *options = (tum_database_options){.url = copy_text(url), .timeout_seconds = timeout_seconds};
    uint64_t token = 0;
    if (getrandom(&token, sizeof token, 0) != sizeof token) abort();
    snprintf(options->application, sizeof options->application, "tumble %016" PRIx64, token);

    PQconninfoOption *parsed = PQconninfoParse(url, NULL);
    bool is_valid = parsed && *url; // libpq would take an unset variable to mean its default server
    for (const PQconninfoOption *option = parsed; option && option->keyword; option++) {
        if (!option->val || !*option->val) continue;
        if (strstr(url, "://") && may_hold_password(option)) is_valid = false;
        if (!strcmp(option->keyword, "password")) options->password = copy_text(option->val);
    }
    PQconninfoFree(parsed);
    if (is_valid) return true;

    tum_database_options_free(options);
    return tum_refuse(
        fault, TUM_CODE_BAD_REQUEST,
        "want a PostgreSQL connection string, such as postgresql://USER:PASSWORD@HOST:5432/DATABASE, with "
        "any @, /, ? or %% in the password percent-encoded. It isn't repeated here, in case it holds one");
}

void tum_database_options_free(tum_database_options *options) {
    free(options->url);
    free(options->password);
    *options = (tum_database_options){0};
}

// ---- Failures

// libpq's messages run over several lines, of which the first has the cause.
static bool fail(const tum_database *database, const char *message, tum_fault *fault) {
    char line[sizeof fault->message];
    snprintf(line, sizeof line, "%.*s", (int)strcspn(message, "\n"), message);
    const char *password = database->options->password;
    char *found = password ? strstr(line, password) : NULL;
    for (; found; found = strstr(found + 1, password)) memset(found, '*', strlen(password));
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE, "the database: %s", line);
}

static bool fail_and_close(tum_database *database, const char *message, tum_fault *fault) {
    fail(database, message, fault);
    tum_database_close(database);
    return false;
}

void tum_database_close(tum_database *database) {
    PQfinish(database->connection);
    database->connection = NULL;
}

// ---- Exchanging one statement for its result

// Waits until the socket is ready, and reads what has come.
static bool await_socket(tum_database *database, short events, int timeout_ms, tum_fault *fault) {
    struct pollfd socket = {.fd = PQsocket(database->connection), .events = events};
    int ready = poll(&socket, 1, timeout_ms);
    if (ready == 0) return fail_and_close(database, "it did not answer in time", fault);
    if (ready < 0 && errno != EINTR) return fail_and_close(database, strerror(errno), fault);
    return PQconsumeInput(database->connection) ||
           fail_and_close(database, PQerrorMessage(database->connection), fault);
}

// Returns the result only once the server is ready for the next statement, since only then has this one committed.
static PGresult *await_result(tum_database *database, int timeout_ms, tum_fault *fault) {
    PGconn *connection = database->connection;
    while (PQflush(connection) == 1)
        if (!await_socket(database, POLLIN | POLLOUT, timeout_ms, fault)) return NULL;

    PGresult *last = NULL;
    for (;;) {
        while (PQisBusy(connection)) {
            if (await_socket(database, POLLIN, timeout_ms, fault)) continue;
            PQclear(last);
            return NULL;
        }
        PGresult *next = PQgetResult(connection);
        if (!next) return last;
        PQclear(last);
        last = next;
    }
}

static bool send_statement(PGconn *connection, const char *sql, const tum_sql_value *values, size_t count) {
    assert(count <= MAX_VALUES);
    Oid types[MAX_VALUES];
    const char *data[MAX_VALUES];
    int sizes[MAX_VALUES];
    int formats[MAX_VALUES];
    for (size_t i = 0; i < count; i++) {
        assert(values[i].size <= INT_MAX);
        types[i] = values[i].type;
        data[i] = values[i].data ? values[i].data : values[i].own;
        sizes[i] = (int)values[i].size;
        formats[i] = BINARY;
    }
    return PQsendQueryParams(connection, sql, (int)count, types, data, sizes, formats, BINARY);
}

static PGresult *exchange(tum_database *database, tum_fault *fault, const char *sql, const tum_sql_value *values,
                          size_t count) {
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++) bytes += values[i].size;
    int timeout_ms = (int)(1000 * database->options->timeout_seconds + bytes / SLOWEST_BYTES_PER_MS);

    database->is_in_doubt = true;
    if (!send_statement(database->connection, sql, values, count)) {
        fail_and_close(database, PQerrorMessage(database->connection), fault);
        return NULL;
    }
    PGresult *result = await_result(database, timeout_ms, fault);
    if (!database->connection) return NULL;
    ExecStatusType status = PQresultStatus(result);
    database->is_in_doubt = false;
    if (status == PGRES_TUPLES_OK || status == PGRES_COMMAND_OK) return result;

    // Only a server that reports an ERROR has rolled the statement back for certain.
    const char *severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    const char *message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
    database->is_in_doubt = !severity || strcmp(severity, "ERROR") != 0;
    snprintf(database->sql_state, sizeof database->sql_state, "%s", state ? state : "");
    fail(database, message ? message : PQerrorMessage(database->connection), fault);
    PQclear(result);

    // A primary that has become a standby stays up but read-only, and a new connection may find its successor.
    if (database->is_in_doubt || !strcmp(database->sql_state, "25006")) tum_database_close(database);
    return NULL;
}

// ---- Connecting

// Later entries win, so the operator's string may set the timeout, but not the names after it.
static const char *const connection_keys[] = {"connect_timeout", "dbname", "application_name", "client_encoding", NULL};
#define CONNECTION_VALUES(options)                                                                                     \
    (const char *const[]) { CONNECT_TIMEOUT_SECONDS, (options)->url, (options)->application, "UTF8", NULL }

bool tum_database_is_up(const tum_database_options *options) {
    PGPing status = PQpingParams(connection_keys, CONNECTION_VALUES(options), true);
    return status != PQPING_NO_RESPONSE && status != PQPING_REJECT;
}

static void ignore_notice(void *context, const char *message) {
    (void)context;
    (void)message;
}

// Whatever the server's defaults are, a response must wait for the disk, and fencing needs a locked row to be read
// again. The planner's guesses for arrays can be high enough to start its compiler, which takes longer than any of
// these statements.
static const char session_settings[] = "SELECT set_config('synchronous_commit', CASE WHEN $1 THEN 'off'"
                                       "         WHEN current_setting('synchronous_commit') = 'off' THEN 'on'"
                                       "         ELSE current_setting('synchronous_commit') END, false),"
                                       "       set_config('default_transaction_isolation', 'read committed', false),"
                                       "       set_config('lock_timeout', $2 || 's', false),"
                                       "       set_config('jit', 'off', false)";

static bool connect_anew(tum_database *database, tum_fault *fault) {
    const tum_database_options *options = database->options;
    database->connection = tum_checked(PQconnectdbParams(connection_keys, CONNECTION_VALUES(options), true));
    if (PQstatus(database->connection) != CONNECTION_OK || PQsetnonblocking(database->connection, true) != 0)
        return fail_and_close(database, PQerrorMessage(database->connection), fault);
    PQsetNoticeProcessor(database->connection, ignore_notice, NULL);
    database->connects++;

    tum_sql_value values[] = {tum_sql_bool(database->skips_sync), tum_sql_int(options->timeout_seconds)};
    if (tum_succeeded(exchange(database, fault, session_settings, values, TUM_COUNT_OF(values)))) return true;
    tum_database_close(database);
    return false;
}

// A server that stopped while the connection was idle has closed it. A statement sent there would be in doubt.
static void close_if_hung_up(tum_database *database) {
    struct pollfd socket = {.fd = PQsocket(database->connection), .events = POLLRDHUP};
    if (PQstatus(database->connection) != CONNECTION_OK || poll(&socket, 1, 0) > 0) tum_database_close(database);
}

PGresult *tum_run_sql(tum_database *database, tum_fault *fault, const char *sql, const tum_sql_value *values,
                      size_t count) {
    database->sql_state[0] = 0;
    if (database->connection) close_if_hung_up(database);
    if (database->connection || connect_anew(database, fault)) return exchange(database, fault, sql, values, count);
    database->is_in_doubt = false;
    return NULL;
}

bool tum_succeeded(PGresult *rows) {
    bool has_succeeded = rows;
    PQclear(rows);
    return has_succeeded;
}

// ---- Parameters

static tum_sql_value eight_bytes(Oid type, uint64_t bits) {
    tum_sql_value value = {.type = type, .size = sizeof bits};
    bits = htobe64(bits);
    memcpy(value.own, &bits, sizeof bits);
    return value;
}

tum_sql_value tum_sql_int(uint64_t value) { return eight_bytes(INT8_TYPE, value); }

tum_sql_value tum_sql_real(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return eight_bytes(FLOAT8_TYPE, bits);
}

tum_sql_value tum_sql_bool(bool value) { return (tum_sql_value){.type = BOOL_TYPE, .size = 1, .own = {value}}; }

tum_sql_value tum_sql_text(const char *text) {
    return (tum_sql_value){.type = TEXT_TYPE, .data = text, .size = strlen(text)};
}

tum_sql_value tum_sql_bytes(tum_bytes bytes) {
    return (tum_sql_value){.type = BYTEA_TYPE, .data = bytes.data, .size = bytes.size};
}

static void leave_room_for_header(tum_sql_array *array) {
    if (!array->bytes.size)
        tum_put_raw(&array->bytes, (uint32_t[ARRAY_HEADER_WORDS]){0}, ARRAY_HEADER_WORDS * sizeof(uint32_t));
}

void tum_sql_add_bytes(tum_sql_array *array, tum_bytes bytes) {
    leave_room_for_header(array);
    uint32_t size = htobe32((uint32_t)bytes.size);
    tum_put_raw(&array->bytes, &size, sizeof size);
    tum_put_raw(&array->bytes, bytes.data, bytes.size);
    array->count++;
}

void tum_sql_add_int(tum_sql_array *array, uint64_t value) {
    tum_sql_value item = tum_sql_int(value);
    tum_sql_add_bytes(array, (tum_bytes){.data = item.own, .size = item.size});
}

// The header is: one dimension, no NULLs, the items' type, their count, and the first one's index.
static tum_sql_value finish_array(tum_sql_array *array, Oid type, Oid item_type) {
    leave_room_for_header(array);
    uint32_t header[ARRAY_HEADER_WORDS] = {htobe32(1), 0, htobe32(item_type), htobe32(array->count), htobe32(1)};
    memcpy(array->bytes.data, header, sizeof header);
    return (tum_sql_value){.type = type, .data = array->bytes.data, .size = array->bytes.size};
}

tum_sql_value tum_sql_ints(tum_sql_array *array) { return finish_array(array, INT8_ARRAY_TYPE, INT8_TYPE); }

tum_sql_value tum_sql_byte_strings(tum_sql_array *array) { return finish_array(array, BYTEA_ARRAY_TYPE, BYTEA_TYPE); }

// ---- Results

tum_bytes tum_next_bytes(tum_sql_row *row) {
    assert(row->row < PQntuples(row->rows) && row->column < PQnfields(row->rows));
    int column = row->column++;
    return (tum_bytes){.data = (const uint8_t *)PQgetvalue(row->rows, row->row, column),
                       .size = (size_t)PQgetlength(row->rows, row->row, column)};
}

uint64_t tum_next_int(tum_sql_row *row) {
    tum_bytes bytes = tum_next_bytes(row);
    assert(bytes.size <= sizeof(uint64_t));
    uint64_t value = 0;
    for (size_t i = 0; i < bytes.size; i++) value = value << 8 | bytes.data[i];
    return value;
}

double tum_next_real(tum_sql_row *row) {
    assert(PQftype(row->rows, row->column) == FLOAT8_TYPE);
    uint64_t bits = tum_next_int(row);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void tum_next_text(tum_sql_row *row, char *text, size_t capacity) {
    tum_bytes bytes = tum_next_bytes(row);
    size_t size = tum_utf8_prefix((const char *)bytes.data, bytes.size < capacity ? bytes.size : capacity - 1);
    memcpy(text, bytes.data, size);
    text[size] = 0;
}
