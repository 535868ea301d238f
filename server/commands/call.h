// The table of methods, and the one place where a command is checked and applied: from any transport, inside a batch,
// from a scene or from stored history.
#pragma once
#include "server/commands/instance.h"

// Each may do all that those before it may. SERVER sends what no client can: leaves, avatars and expiries.
typedef enum { TUM_ROLE_NONE, TUM_ROLE_SPECTATOR, TUM_ROLE_PLAYER, TUM_ROLE_ADMIN, TUM_ROLE_SERVER } tum_role;
extern const char *const tum_role_names[];

typedef struct {
    uint64_t id; // of its connection; 0 for none
    tum_role role;
    tum_name player; // a guest's starts with '#'
    tum_name world;  // the only one that it may see, or empty
} tum_sender;

// Who sends a scene file, and the commands that are the server's own.
extern const tum_sender tum_operator;

typedef struct tum_call tum_call;
typedef bool tum_handler(tum_call *call);

// The methods that concern connections and the set of worlds, and so are the host's to carry out.
typedef enum {
    TUM_NOT_HOSTED,
    TUM_HOSTED_HELLO,
    TUM_HOSTED_PING,
    TUM_HOSTED_BATCH,
    TUM_HOSTED_CREATE,
    TUM_HOSTED_JOIN,
    TUM_HOSTED_LIST,
    TUM_HOSTED_DESTROY,
    TUM_HOSTED_STEP,
    TUM_HOSTED_SUBSCRIBE,
    TUM_HOSTED_UNSUBSCRIBE,
    TUM_HOSTED_ACK,
    TUM_HOSTED_MOVE,
    TUM_HOSTED_LIST_NODES,
    TUM_HOSTED_DRAIN,
    TUM_HOSTED_MESSAGE,
    TUM_HOSTED_LIST_CLIENTS,
    TUM_HOSTED_KICK,
    TUM_HOSTED_CREATE_ENSEMBLE,
    TUM_HOSTED_STEP_ENSEMBLE,
    TUM_HOSTED_DESTROY_ENSEMBLE,
    TUM_HOSTED_METHODS
} tum_hosted;

typedef enum {
    TUM_IN_A_WORLD,     // the connection's, or the one that `world` names
    TUM_IN_NAMED_WORLD, // the one that `name` names
    TUM_IN_NO_WORLD,
} tum_scope;

typedef struct tum_method {
    const char *name, *about;
    tum_role role; // the least that may call it
    tum_scope scope;
    bool changes;                      // it changes the instance, so a journal records it
    bool costly;                       // a read whose work or reply grows with the world
    bool is_input;                     // it has `predicted_tick`: see input_buffer.h
    bool unbatched;                    // may not be in a batch
    const tum_schema *params, *result; // NULL for none
    // Queues the slow work that the unchecked params call for: see preparation.h. May be NULL.
    void (*prepare)(tum_call *call);
    tum_handler *run;
    tum_hosted hosted; // in place of `run`
} tum_method;

// Ends with NULL.
extern const tum_method *const tum_methods[];
// The keys that any params may have: `seq` and `world`.
extern const tum_schema tum_common_params;

// How a shape's `file` is found and read.
typedef struct {
    const char *folder; // empty, or ends with a slash
    tum_shape *(*cook)(const char *path, tum_shape_def def, tum_error *error);
} tum_model_files;

struct tum_call {
    const tum_method *method;
    const msgpack_object *params; // NULL is an empty map
    const tum_sender *sender;
    const tum_instance_config *config;
    tum_instance *instance; // NULL outside a world
    tum_fault *fault;
    tum_writer *reply; // the result's map is appended; nothing is, on a refusal
    bool is_batched;

    // These may be NULL.
    struct tum_preparation *preparation; // the results of `prepare`
    uint64_t *query_work_left;           // NULL is no limit
    const tum_model_files *files;        // only for a scene file
    tum_handler *const *hosted;          // by tum_hosted
    struct tum_session *session;         // for those handlers

    // tum_execute sets these for the handler.
    const tum_value *values; // by the index of each field of the method's params
    tum_open_map result;

    // See memory_needs.h.
    uint64_t claimed_bytes;
    bool has_all_memory; // nothing more need be claimed

    // The handler sets these for the host.
    uint64_t at_tick; // that a push was scheduled for, or 0
    bool may_last;    // it left a force or move that must end when its sender leaves
    bool reports_hash;
    uint64_t hash;
    // Bytes that end the reply, if the host is to copy them there on another thread, and to free them. It holds a
    // claim on memory for that copy.
    void *tail;
    size_t tail_size;
    uint64_t commit; // the journal's, which the response must wait for; 0 for none
};

// Where every change to an instance passes. Storage embeds one.
typedef struct tum_journal {
    // Before a call that `changes`. May refuse it by filling the call's fault.
    bool (*admit)(struct tum_journal *journal, const tum_call *call);
    // After every call that succeeded, and so not for a batch's refused calls. Returns the number of the commit that
    // its response must wait for, or 0. The tick is the instance's; a world.step comes here after its last tick.
    uint64_t (*record)(struct tum_journal *journal, const tum_call *call);
    // When its instance is destroyed. May be NULL.
    void (*close)(struct tum_journal *journal);
} tum_journal;

// Refuses with the nearest name, if there is a `fault`. The server's own methods are found only if `role` is SERVER.
const tum_method *tum_find_method(tum_text name, tum_role role, tum_fault *fault);
// Whether the sender's role and token allow this call at all. Ownership and visibility are in access.h.
bool tum_authorise(const tum_call *call);
// Whether it can be carried out only where its world is.
bool tum_needs_world(const tum_call *call);
// Authorises, reads the params and runs the handler. A refused call has changed nothing.
bool tum_execute(tum_call *call);
// Gives a call to the journal. tum_execute does so for all but world.step, whose ticks come later.
void tum_record(tum_call *call);
