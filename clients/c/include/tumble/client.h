// The C client of Tumble, a rigid-body physics server. The manual is docs/c-client.md.
//
// A client belongs to one thread at a time and starts none of its own. Handlers run only inside tum_client_connect,
// _call, _poll and _close. They may send and request, but not call, poll or close. Running out of memory aborts.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef __GNUC__
#pragma GCC visibility push(default)
#define TUM_PARAMS(at) __attribute__((format(printf, at, (at) + 1)))
#else
#define TUM_PARAMS(at)
#endif

// ---- Values: results, events and bodies' data ----

typedef enum {
    TUM_DATA_NIL,
    TUM_DATA_BOOL,
    TUM_DATA_INTEGER,
    TUM_DATA_NUMBER,
    TUM_DATA_TEXT,
    TUM_DATA_BYTES,
    TUM_DATA_LIST,
    TUM_DATA_MAP,
} tum_data_type;

typedef struct tum_data {
    tum_data_type type;
    uint32_t count; // bytes of a text or bin, items of a list, pairs of a map
    union {
        bool flag;
        int64_t integer;
        double number;
        const char *text; // ends with a NUL, which `count` leaves out
        const void *bytes;
        const struct tum_data *items; // of a map: key, value, key, value...
    };
} tum_data;

// These take NULL or a value of the wrong type, and then give NULL, 0 or false, so lookups chain without checks.
const tum_data *tum_data_get(const tum_data *map, const char *key); // NULL also for nil
const tum_data *tum_data_at(const tum_data *list, size_t index);    // NULL also for nil
size_t tum_data_count(const tum_data *list);
bool tum_data_bool(const tum_data *value);
int64_t tum_data_integer(const tum_data *value);
const char *tum_data_text(const tum_data *value);
// NaN for anything but a number, so that a missing value can't pass for zero.
double tum_data_number(const tum_data *value);
// Reads row `row` of a flat column that is `width` numbers wide. A lone vector is row 0.
bool tum_data_row(const tum_data *column, size_t row, size_t width, double *out);
// A copy that lasts until it is given to free().
tum_data *tum_data_copy(const tum_data *value);

// ---- Connecting ----

typedef struct tum_client tum_client;

typedef struct {
    // One of the server's codes; or "connection", "tls", "timeout", or "protocol" for a damaged stream.
    char code[32];
    char message[640];
} tum_client_error;

// Zero gives every default. Nothing that it points to need outlive the call, except `user`.
typedef struct {
    const char *address; // [tls://]HOST:PORT; 127.0.0.1:7420
    const char *token;   // none: a guest
    const char *world;   // the token's world, else "main"
    bool avatar;         // ask for an avatar on joining
    const char *ca_file; // PEM certificates to trust in place of the system's; needs a tls:// address
    double timeout_s;    // for connecting and for each call; 0 is 10 s to connect, and no limit on a call

    // What a handler is given lasts until it returns.
    void *user;
    void (*on_snapshot)(void *user, const tum_data *snapshot); // the mirror already holds it
    void (*on_event)(void *user, const tum_data *event);       // each event or message, in order
    // The server refused a command of tum_client_send. With no handler, a line goes to stderr.
    void (*on_refusal)(void *user, const tum_client_error *error, const char *method, uint64_t seq);
    void (*on_notice)(void *user, const char *method, const tum_data *params); // "left", "moved", "closing" and others
} tum_client_options;

// Connects, says hello and joins the world. On failure, returns NULL and fills `error` if that is not NULL.
tum_client *tum_client_connect(const tum_client_options *options, tum_client_error *error);
// As tum_client_connect, but waits only for the host's name to resolve. Commands may be sent at once; a failure
// comes from tum_client_poll.
tum_client *tum_client_open(const tum_client_options *options, tum_client_error *error);
// Waits up to a second for the server to take commands already sent, then frees the client. Takes NULL.
void tum_client_close(tum_client *client);

// The connection is lost, with the code "timeout", once the server has been silent for this long while the client was
// polled. A server that is busy with a long command is not silent. The default is 10, the least 2; INFINITY is never.
void tum_client_set_silence_timeout(tum_client *client, double seconds);

// On a cluster the client follows its world from node to node, by itself. It is not ready meanwhile, and commands wait.
bool tum_client_is_ready(const tum_client *client); // connected and in its world
bool tum_client_is_lost(const tum_client *client);  // for good: only the mirror and the last error remain
// Why the last function to fail did so. A kick loses the client, with the code "forbidden" and its reason.
const tum_client_error *tum_client_last_error(const tum_client *client);
// The result of the first hello: protocol, server, role, player, limits. NULL until it has come.
const tum_data *tum_client_welcome(const tum_client *client);
// The avatar that the last world.join gave, or 0.
uint32_t tum_client_avatar(const tum_client *client);

// ---- Commands ----
//
// `params` is a map written as JSON, or NULL for none. Keys need no quotes, and strings may have single ones. A
// placeholder stands for a whole value or key and is never read as syntax, so any text is safe to pass:
//
//     tum_client_call(client, "body.impulse", "{body: %s, impulse: [%f, 0, 0]}", name, 40.0);
//
// %d %u %ld %lu %lld %llu %zu are integers, %f and %g numbers, %s a string (NULL is nil), %p a `const tum_data *`.

#ifndef __cplusplus
// For %p.
#define TUM_BOOL(value) ((void *)&(tum_data){.type = TUM_DATA_BOOL, .flag = (value)})
#define TUM_BYTES(data, size) ((void *)&(tum_data){.type = TUM_DATA_BYTES, .count = (size), .bytes = (data)})
#endif

// Waits for the result, which lasts until the next call returns. Returns NULL on failure.
const tum_data *tum_client_call(tum_client *client, const char *method, const char *params, ...) TUM_PARAMS(3);

// Exactly one of `result` and `error` is NULL.
typedef void tum_client_reply(void *user, const tum_data *result, const tum_client_error *error);
// Doesn't wait. If it returns true, `reply` will run exactly once, at the latest in tum_client_close.
bool tum_client_request(tum_client *client, tum_client_reply *reply, void *user, const char *method, const char *params,
                        ...) TUM_PARAMS(5);

// Doesn't wait, and gets no response. Adds `seq` to the params and returns it, or 0 on failure.
uint64_t tum_client_send(tum_client *client, const char *method, const char *params, ...) TUM_PARAMS(3);

// Writes what is queued and handles what has come, waiting up to `timeout_s` for something to happen; 0 never
// waits. Returns false once the connection is lost.
bool tum_client_poll(tum_client *client, double timeout_s);
// For an event loop of your own: poll when this is readable, or writable while tum_client_wants_write, and once a
// second in any case. It may change until the client is first ready, and is -1 once the connection is lost. On a
// cluster it is an epoll descriptor, which stays the same from node to node.
int tum_client_socket(const tum_client *client);
bool tum_client_wants_write(const tum_client *client);

// ---- The mirror: the bodies in view, kept up to date once "subscribe" has been sent ----

typedef struct {
    double position[3];
    float rotation[4];
} tum_client_pose;

// Lasts until the body leaves the view, which only a call or a poll can make it do.
typedef struct {
    uint32_t id;
    const char *shape, *motion, *name, *owner; // NULL where absent
    const tum_data *data;
    bool has_velocity; // packed snapshots carry no velocities
    uint64_t tick;     // of the last snapshot that changed it
    tum_client_pose pose;
    float velocity[3], angular_velocity[3];
    const tum_data *wheels, *joints; // lists, as in its entry; NULL where absent
    float scale[3];                  // to draw its shape at; 1 on each axis if it has none
    float surface_velocity[3];       // a conveyor's, in the body's frame
    bool is_fluid;
} tum_client_body;

// Whether the mirror holds all of its view. A large view comes in several snapshots, after "subscribe" or a reset.
bool tum_client_mirror_is_complete(const tum_client *client);
size_t tum_client_body_count(const tum_client *client);
const tum_client_body *tum_client_body_at(const tum_client *client, size_t index); // in no fixed order
const tum_client_body *tum_client_body_by_id(const tum_client *client, uint32_t id);
const tum_client_body *tum_client_body_by_name(const tum_client *client, const char *name); // looks at every body

// The `data` of "world.set", or NULL. It lasts until the next call or poll.
const tum_data *tum_client_match_state(const tum_client *client);

// Of the newest snapshot: its tick, and the highest `seq` up to which every command has acted or been refused.
uint64_t tum_client_tick(const tum_client *client);
uint64_t tum_client_applied_seq(const tum_client *client);

// ---- Time, in fractional ticks ----

// The tick to draw now: two snapshots in the past, moving smoothly, and never backwards until a reset.
double tum_client_render_tick(tum_client *client);
// An estimate of the tick that the server is at now.
double tum_client_server_tick(const tum_client *client);
double tum_client_round_trip_s(const tum_client *client);
// The body's pose at any tick, between its last 16. Beyond those it holds still, and it never slides across a teleport.
tum_client_pose tum_client_pose_at(const tum_client_body *body, double tick);
// The same for one of its `wheels`, in the world. The axle is the X axis. With no such wheel, it is the body's pose.
tum_client_pose tum_client_wheel_pose_at(const tum_client_body *body, size_t wheel, double tick);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif
