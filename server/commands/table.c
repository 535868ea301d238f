#include "server/commands/memory_needs.h"

#include <assert.h>

#include "server/commands/methods.h"
#include "server/commands/preparation.h"

#define ADDRESS(method) &tum_##method##_method,
const tum_method *const tum_methods[] = {TUM_METHODS(ADDRESS) NULL};

const char *const tum_role_names[] = {"none", "spectator", "player", "admin", "server"};
const tum_sender tum_operator = {.role = TUM_ROLE_SERVER};

enum { SEQ, WORLD, COMMON_FIELDS };
static const tum_field common_fields[] = {
    [SEQ] = FIELD(
        "seq", INTEGER,
        "A sequence number that the client increases. A snapshot's `seq` says up to which one commands have acted.",
        RANGE(0, TUM_MAX_INTEGER)),
    [WORLD] = FIELD("world", TEXT, "For an admin: the world to act on, without joining it.", NAME_SIZE),
};
const tum_schema tum_common_params = {.name = "Common", TUM_FIELDS(common_fields)};

const tum_method *tum_find_method(tum_text name, tum_role role, tum_fault *fault) {
    for (const tum_method *const *row = tum_methods; *row; row++)
        if (tum_text_is(name, (*row)->name) && ((*row)->role < TUM_ROLE_SERVER || role == TUM_ROLE_SERVER)) return *row;
    if (!fault) return NULL;

    tum_suggestion suggestion = {.typed = name};
    for (const tum_method *const *row = tum_methods; *row; row++)
        if ((*row)->role < TUM_ROLE_SERVER) tum_suggestion_consider(&suggestion, (*row)->name);
    tum_refuse(fault, TUM_CODE_UNKNOWN_METHOD, "there is no method %s; the nearest is \"%s\"", tum_quote(name).text,
               suggestion.best);
    return NULL;
}

// A token may be for one world only.
static bool may_name_world(const tum_call *call, const char *key) {
    const char *own = call->sender->world.text;
    const msgpack_object *name = *own ? tum_map_find(call->params, key) : NULL;
    if (!name || name->type != MSGPACK_OBJECT_STR || tum_text_is(tum_text_in(name), own)) return true;
    return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "%s: the token is only for the world %s", key,
                      tum_quote(tum_text_of(own)).text);
}

bool tum_authorise(const tum_call *call) {
    const tum_method *method = call->method;
    tum_role role = call->sender->role;
    if (role < method->role && role == TUM_ROLE_NONE)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "this server has no guests: send hello with a token first");
    if (role < method->role)
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN, "%s needs the role %s, and this client is a %s",
                          method->name, tum_role_names[method->role], tum_role_names[role]);
    if (role < TUM_ROLE_ADMIN && tum_map_find(call->params, "world"))
        return tum_refuse(call->fault, TUM_CODE_FORBIDDEN,
                          "world: only an admin may act on a world without joining it");

    bool names_world =
        method->scope == TUM_IN_NAMED_WORLD || method->hosted == TUM_HOSTED_CREATE || method->hosted == TUM_HOSTED_MOVE;
    return may_name_world(call, "world") && may_name_world(call, "from") &&
           (!names_world || may_name_world(call, "name"));
}

static bool refuse_missing_world(const tum_call *call, const tum_value *values) {
    bool by_name = call->method->scope == TUM_IN_NAMED_WORLD;
    const tum_value *name = &values[by_name ? COMMON_FIELDS : WORLD];
    if (!name->object) return tum_refuse(call->fault, TUM_CODE_NOT_FOUND, "this client is in no world: use world.join");
    return tum_refuse(call->fault, TUM_CODE_NOT_FOUND, "%s: there is no world %s", by_name ? "name" : "world",
                      tum_quote(name->text).text);
}

bool tum_needs_world(const tum_call *call) {
    const tum_method *method = call->method;
    if (method->hosted == TUM_HOSTED_DESTROY) return !call->config->is_clustered;
    if (method->hosted != TUM_HOSTED_PING) return method->scope != TUM_IN_NO_WORLD;
    const msgpack_object *world = tum_map_find(call->params, "world");
    return world && world->type != MSGPACK_OBJECT_NIL;
}

static bool admit_to_journal(const tum_call *call) {
    tum_journal *journal = call->instance->journal;
    tum_call recorded = *call;
    recorded.params = tum_params_to_record(call);
    return journal->admit(journal, &recorded);
}

bool tum_execute(tum_call *call) {
    const tum_method *method = call->method;
    tum_schema schema = {TUM_FIELDS(common_fields), .more = method->params};
    tum_value values[TUM_MAX_FIELDS];
    if (!tum_authorise(call) || !tum_read_map(&schema, call->params, NULL, values, call->fault)) return false;

    if (!call->instance && (method->changes || tum_needs_world(call))) return refuse_missing_world(call, values);
    if (method->changes && call->instance->journal && !admit_to_journal(call)) return false;

    call->values = values + COMMON_FIELDS;
    call->result = tum_begin_map(call->reply);
    tum_handler *handler = method->hosted ? call->hosted[method->hosted] : method->run;
    assert(handler);
    bool applied = tum_claim_for_method(call) && handler(call);
    call->values = NULL;

    if (applied && method->changes) tum_renew_reservation(call->instance);
    tum_release_call(call);
    if (!applied) call->reply->size = call->result.at;
    if (applied && method->hosted != TUM_HOSTED_STEP) tum_record(call);
    return applied;
}

void tum_record(tum_call *call) {
    tum_journal *journal = call->instance ? call->instance->journal : NULL;
    uint64_t commit = journal ? journal->record(journal, call) : 0;
    if (commit > call->commit) call->commit = commit;
}
