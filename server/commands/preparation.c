#include "server/commands/preparation.h"

#include <assert.h>

#include "protocol/scan.h"
#include "server/commands/memory_needs.h"
#include "server/commands/methods.h"
#include "server/commands/scene.h"
#include "server/commands/shape_definition.h"

static bool is_text(const msgpack_object *object, const char *text) {
    return object && object->type == MSGPACK_OBJECT_STR && tum_text_is(tum_text_in(object), text);
}

static bool is_name(const msgpack_object *object) {
    return object && object->type == MSGPACK_OBJECT_STR && object->via.str.size <= TUM_MAX_NAME_BYTES;
}

static tum_preparation_job *job_named(const tum_preparation *preparation, tum_text name) {
    uint32_t index = tum_name_map_get(&preparation->names, name, TUM_NONE);
    return index == TUM_NONE ? NULL : &preparation->jobs.items[index];
}

static void name_last_job(tum_preparation *preparation, tum_text name) {
    assert(preparation->jobs.count > 0);
    tum_name_map_set(&preparation->names, name, preparation->jobs.count - 1);
}

// A name never changes meaning, so the shape that is retained now is what the handler will find, if it finds anything.
static void prepare_named(tum_call *call, tum_text name, bool solid, bool is_part) {
    tum_preparation *preparation = call->preparation;
    tum_preparation_job *job = job_named(preparation, name);
    if (!job) {
        tum_shape *shape = call->instance ? tum_world_find_shape(call->instance->world, TUM_NAME(name)) : NULL;
        if (!shape) return;
        bool needs_solid = solid && !tum_shape_is_decomposed(shape);
        if (!is_part && !needs_solid) return;

        job = array_add(&preparation->jobs);
        *job = (tum_preparation_job){.shape = tum_shape_retain(shape)};
        name_last_job(preparation, name);
    }
    job->solid |= solid;
    preparation->is_slow |= solid && job->shape;
}

static void retain_named_parts(tum_call *call, const msgpack_object *shape) {
    const msgpack_object *parts = tum_map_find(shape, "parts");
    for (uint32_t i = 0; parts && parts->type == MSGPACK_OBJECT_ARRAY && i < parts->via.array.size; i++) {
        const msgpack_object *part = tum_map_find(&parts->via.array.ptr[i], "shape");
        if (is_name(part))
            prepare_named(call, tum_text_in(part), false, true);
        else
            retain_named_parts(call, part);
    }
}

void tum_prepare_shape(tum_call *call, const msgpack_object *shape, bool solid, const msgpack_object *name) {
    if (is_name(shape)) prepare_named(call, tum_text_in(shape), solid, false);
    bool is_slow = tum_shape_needs_cooking(shape);
    // A quick shape gets a job only if it is being named, since a later compound in the batch may use it.
    bool is_being_named = is_name(name) && shape && shape->type == MSGPACK_OBJECT_MAP;
    if (!is_slow && !is_being_named) return;

    retain_named_parts(call, shape);
    array_push(&call->preparation->jobs, (tum_preparation_job){.source = shape, .solid = solid});
    if (is_name(name)) name_last_job(call->preparation, tum_text_in(name));
    call->preparation->is_slow |= is_slow;
}

void tum_prepare_body(tum_call *call, const msgpack_object *body, tum_motion motion, const tum_shape *shape) {
    const msgpack_object *new_motion = tum_map_find(body, "motion");
    const msgpack_object *new_shape = tum_map_find(body, "shape");
    bool solid = new_motion ? is_text(new_motion, "dynamic") : motion == TUM_DYNAMIC;
    solid |= tum_map_find(body, "fluid") != NULL;
    if (new_shape) {
        tum_prepare_shape(call, new_shape, solid, NULL);
    } else if (shape && solid && !tum_shape_is_decomposed(shape)) {
        array_push(&call->preparation->jobs,
                   (tum_preparation_job){.shape = tum_shape_retain((tum_shape *)shape), .solid = true});
        call->preparation->is_slow = true;
    }
}

void tum_prepare_bodies(tum_call *call) {
    const msgpack_object *bodies = tum_map_find(call->params, "bodies");
    for (uint32_t i = 0; bodies && bodies->type == MSGPACK_OBJECT_ARRAY && i < bodies->via.array.size; i++)
        tum_prepare_body(call, &bodies->via.array.ptr[i], TUM_DYNAMIC, NULL);
}

void tum_prepare_instance(tum_call *call) {
    if (!call->params) return;
    tum_preparation_job job = {.type = TUM_JOB_INSTANCE, .source = call->params, .method = call->method};
    const msgpack_object *from = tum_map_find(call->params, "from");
    tum_value name;
    if (from && tum_read_value(&tum_name_or_shape[0], from, NULL, &name, call->fault)) {
        job.from.name = name.text;
        job.is_recorded = call->method->changes && call->instance->journal;
    }
    array_push(&call->preparation->jobs, job);
    call->preparation->is_slow = true;
}

void tum_prepare_description(tum_call *call, tum_shape *shape) {
    array_push(&call->preparation->jobs, (tum_preparation_job){.type = TUM_JOB_DESCRIPTION,
                                                               .source = call->params,
                                                               .method = call->method,
                                                               .shape = tum_shape_retain(shape)});
    call->preparation->is_slow = true;
}

void tum_put_description(tum_writer *writer, const tum_method *method, tum_shape *shape) {
    if (method != &tum_shape_cooked_method) {
        tum_put_shape(writer, shape);
        return;
    }
    tum_archive archive = {0};
    tum_shape_archive(&archive, &shape, true);
    tum_put_bin(writer, archive.data, archive.size);
    free(archive.data);
}

static void free_source(tum_copy_source *source) {
    tum_instance_image_free(source->image);
    free(source->state);
    source->image = NULL;
    source->state = NULL;
}

static bool record_copy(tum_preparation_job *job, tum_fault *fault) {
    size_t size;
    void *state = tum_save_within_budget(job->instance, &size, fault);
    if (!state) return false;
    if (size > TUM_ADMIN_LIMITS.max_bytes) {
        free(state);
        return tum_refuse(fault, TUM_CODE_LIMIT,
                          "from: its state takes %zu bytes, and a journal takes %zu in a command", size,
                          (size_t)TUM_ADMIN_LIMITS.max_bytes);
    }

    tum_recorded_copy *copy = tum_alloc(1, sizeof *copy);
    *copy = (tum_recorded_copy){
        .state = state,
        .entry = {.key = {.type = MSGPACK_OBJECT_STR, .via.str = {.size = sizeof "state" - 1, .ptr = "state"}},
                  .val = {.type = MSGPACK_OBJECT_BIN, .via.bin = {.size = (uint32_t)size, .ptr = state}}},
        .params = {.type = MSGPACK_OBJECT_MAP, .via.map = {.size = 1, .ptr = &copy->entry}},
    };
    job->recorded = copy;
    return true;
}

static bool make_instance(tum_preparation_job *job, tum_call *call) {
    call->method = job->method;
    call->params = job->source;
    job->instance = tum_make_instance(call, &job->from);
    free_source(&job->from);
    if (!job->instance || !job->is_recorded || record_copy(job, call->fault)) return job->instance;
    tum_instance_destroy(job->instance);
    job->instance = NULL;
    return false;
}

static bool run_job(tum_preparation_job *job, tum_call *call) {
    switch (job->type) {
    case TUM_JOB_SHAPE:
        if (job->source) job->shape = tum_make_shape(call, job->source, NULL);
        // If it can't be solid, the core says why when the handler asks.
        if (job->shape && job->solid) tum_make_solid_within_budget(call, job->shape);
        return job->shape;
    case TUM_JOB_INSTANCE: return make_instance(job, call);
    case TUM_JOB_DESCRIPTION:
        if (tum_claim_for_call(call, tum_bytes_to_describe(job->shape), TUM_MEMORY_BRIEF))
            tum_put_description(&job->description, job->method, job->shape);
        break;
    }
    return true;
}

void tum_preparation_run(tum_preparation *preparation, const tum_sender *sender, const tum_instance_config *config) {
    assert(!preparation->is_done);
    for (uint32_t i = 0; i < preparation->jobs.count; i++) {
        tum_preparation_job *job = &preparation->jobs.items[i];
        if (job->fault) continue; // its source could not be fetched
        tum_fault fault;
        tum_call call = {.sender = sender, .config = config, .fault = &fault, .preparation = preparation};
        // A name may yet be found: the world can change before the handler runs.
        bool may_retry = job->type != TUM_JOB_INSTANCE && sender->role >= TUM_ROLE_ADMIN;
        bool failed = !run_job(job, &call);
        if (failed && !(may_retry && fault.code == TUM_CODE_NOT_FOUND)) job->fault = tum_copy(&fault, sizeof fault);
        tum_release_call(&call);
    }
    preparation->is_done = true;
}

tum_preparation_job *tum_preparation_result(tum_preparation *preparation, tum_preparation_job_type type,
                                            const msgpack_object *source) {
    if (!preparation || !preparation->is_done || !source) return NULL;
    for (uint32_t tried = 0; tried < preparation->jobs.count; tried++) {
        uint32_t at = (preparation->next + tried) % preparation->jobs.count;
        tum_preparation_job *job = &preparation->jobs.items[at];
        if (job->source != source || job->type != type) continue;
        preparation->next = at;
        return job->shape || job->instance || job->fault ? job : NULL;
    }
    return NULL;
}

const msgpack_object *tum_params_to_record(const tum_call *call) {
    if (call->method != &tum_world_reset_method) return call->params;
    const tum_preparation_job *job = tum_preparation_result(call->preparation, TUM_JOB_INSTANCE, call->params);
    return job && job->recorded ? &job->recorded->params : call->params;
}

tum_shape *tum_preparation_find_shape(const tum_preparation *preparation, tum_text name) {
    tum_preparation_job *job = preparation ? job_named(preparation, name) : NULL;
    return job ? job->shape : NULL;
}

void tum_preparation_clear(tum_preparation *preparation) {
    for (uint32_t i = 0; i < preparation->jobs.count; i++) {
        tum_preparation_job *job = &preparation->jobs.items[i];
        if (job->shape) tum_shape_release(job->shape);
        tum_instance_destroy(job->instance);
        free_source(&job->from);
        if (job->recorded) free(job->recorded->state);
        free(job->recorded);
        tum_writer_free(&job->description);
        free(job->fault);
    }
    array_free(&preparation->jobs);
    tum_name_map_free(&preparation->names);
    *preparation = (tum_preparation){0};
}

bool tum_parts_are_as_prepared(const tum_call *call, const msgpack_object *shape) {
    if (is_name(shape)) {
        const tum_shape *prepared = tum_preparation_find_shape(call->preparation, tum_text_in(shape));
        const tum_shape *present = tum_world_find_shape(call->instance->world, TUM_NAME(tum_text_in(shape)));
        return prepared && present && prepared->hash == present->hash;
    }

    const msgpack_object *parts = tum_map_find(shape, "parts");
    for (uint32_t i = 0; parts && parts->type == MSGPACK_OBJECT_ARRAY && i < parts->via.array.size; i++)
        if (!tum_parts_are_as_prepared(call, tum_map_find(&parts->via.array.ptr[i], "shape"))) return false;
    return true;
}
