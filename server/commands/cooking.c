#include "server/commands/cooking.h"

#include "server/commands/memory_needs.h"
#include "server/commands/scene.h"
#include "server/commands/shape_definition.h"

static bool is_text(const msgpack_object *object, const char *text) {
    return object && object->type == MSGPACK_OBJECT_STR && tum_text_is(tum_text_in(object), text);
}

static bool is_name(const msgpack_object *object) {
    return object && object->type == MSGPACK_OBJECT_STR && object->via.str.size <= TUM_MAX_NAME_BYTES;
}

static tum_order *order_named(const tum_cooking *cooking, tum_text name) {
    json_t *index = json_object_getn(cooking->names, name.data, name.size);
    return index ? &cooking->orders.items[json_integer_value(index)] : NULL;
}

static void name_last_order(tum_cooking *cooking, tum_text name) {
    if (!cooking->names) cooking->names = json_object();
    json_object_setn_new_nocheck(cooking->names, name.data, name.size, json_integer(cooking->orders.count - 1));
}

// A name never changes meaning, so what is borrowed now is what the handler will find, if it finds anything.
static void plan_named(tum_call *call, tum_text name, bool solid, bool is_part) {
    tum_cooking *cooking = call->cooking;
    tum_order *order = order_named(cooking, name);
    if (!order) {
        tum_shape *shape = call->stage ? tum_world_find_shape(call->stage->world, TUM_NAME(name)) : NULL;
        if (!shape || !(is_part || (solid && !tum_shape_solid_is_settled(shape)))) return;
        order = array_add(&cooking->orders);
        *order = (tum_order){.shape = tum_shape_retain(shape)};
        name_last_order(cooking, name);
    }
    order->solid |= solid;
    cooking->is_slow |= solid && order->shape;
}

static void borrow_parts(tum_call *call, const msgpack_object *shape) {
    const msgpack_object *parts = tum_map_find(shape, "parts");
    for (uint32_t i = 0; parts && parts->type == MSGPACK_OBJECT_ARRAY && i < parts->via.array.size; i++) {
        const msgpack_object *part = tum_map_find(&parts->via.array.ptr[i], "shape");
        if (is_name(part))
            plan_named(call, tum_text_in(part), false, true);
        else
            borrow_parts(call, part);
    }
}

void tum_plan_shape(tum_call *call, const msgpack_object *shape, bool solid, const msgpack_object *name) {
    if (is_name(shape)) plan_named(call, tum_text_in(shape), solid, false);
    bool is_slow = tum_shape_needs_cooking(shape);
    if (!is_slow && !(is_name(name) && shape && shape->type == MSGPACK_OBJECT_MAP)) return;
    borrow_parts(call, shape);
    array_push(&call->cooking->orders, (tum_order){.source = shape, .solid = solid});
    if (is_name(name)) name_last_order(call->cooking, tum_text_in(name));
    call->cooking->is_slow |= is_slow;
}

void tum_plan_body(tum_call *call, const msgpack_object *body, tum_motion motion, const tum_shape *shape) {
    const msgpack_object *new_motion = tum_map_find(body, "motion"), *new_shape = tum_map_find(body, "shape");
    bool solid = new_motion ? is_text(new_motion, "dynamic") : motion == TUM_DYNAMIC;
    if (new_shape) {
        tum_plan_shape(call, new_shape, solid, NULL);
    } else if (shape && solid && !tum_shape_solid_is_settled(shape)) {
        array_push(&call->cooking->orders, (tum_order){.shape = tum_shape_retain((tum_shape *)shape), .solid = true});
        call->cooking->is_slow = true;
    }
}

void tum_plan_stage(tum_call *call) {
    if (!call->params) return;
    array_push(&call->cooking->orders,
               (tum_order){.type = TUM_ORDER_STAGE, .source = call->params, .method = call->method});
    call->cooking->is_slow = true;
}

void tum_plan_description(tum_call *call, tum_shape *shape) {
    array_push(&call->cooking->orders,
               (tum_order){.type = TUM_ORDER_DESCRIPTION, .source = call->params, .shape = tum_shape_retain(shape)});
    call->cooking->is_slow = true;
}

static bool fill(tum_order *order, tum_call *call) {
    switch (order->type) {
    case TUM_ORDER_SHAPE:
        if (order->source) order->shape = tum_make_shape(call, order->source, NULL);
        // If it can't be solid, the core says why when the handler asks.
        if (order->shape && order->solid) tum_make_solid_within_budget(call, order->shape);
        return order->shape;
    case TUM_ORDER_STAGE:
        call->method = order->method;
        call->params = order->source;
        order->stage = tum_make_stage(call);
        return order->stage;
    case TUM_ORDER_DESCRIPTION:
        if (tum_claim_for_call(call, tum_bytes_to_describe(order->shape), TUM_MEMORY_BRIEF))
            tum_put_shape(&order->description, order->shape);
        break;
    }
    return true;
}

void tum_cook(tum_cooking *cooking, const tum_sender *sender, const tum_stage_config *config) {
    for (uint32_t i = 0; i < cooking->orders.count; i++) {
        tum_order *order = &cooking->orders.items[i];
        tum_fault fault;
        tum_call call = {.sender = sender, .config = config, .fault = &fault, .cooking = cooking};
        // A name may yet be found: the world can change before the handler runs.
        bool may_retry = order->type != TUM_ORDER_STAGE && sender->role >= TUM_ROLE_ADMIN;
        if (!fill(order, &call) && !(may_retry && fault.code == TUM_CODE_NOT_FOUND))
            order->fault = tum_copy(&fault, sizeof fault);
        tum_release_call(&call);
    }
    cooking->is_cooked = true;
}

tum_order *tum_cooked(tum_cooking *cooking, tum_order_type type, const msgpack_object *source) {
    if (!cooking || !cooking->is_cooked || !source) return NULL;
    for (uint32_t tried = 0; tried < cooking->orders.count; tried++) {
        uint32_t at = (cooking->next + tried) % cooking->orders.count;
        tum_order *order = &cooking->orders.items[at];
        if (order->source != source || order->type != type) continue;
        cooking->next = at;
        return order->shape || order->stage || order->fault ? order : NULL;
    }
    return NULL;
}

tum_shape *tum_cooking_find_shape(const tum_cooking *cooking, tum_text name) {
    tum_order *order = cooking ? order_named(cooking, name) : NULL;
    return order ? order->shape : NULL;
}

void tum_cooking_clear(tum_cooking *cooking) {
    for (uint32_t i = 0; i < cooking->orders.count; i++) {
        tum_order *order = &cooking->orders.items[i];
        if (order->shape) tum_shape_release(order->shape);
        tum_stage_destroy(order->stage);
        tum_writer_free(&order->description);
        free(order->fault);
    }
    array_free(&cooking->orders);
    json_decref(cooking->names);
    *cooking = (tum_cooking){0};
}

bool tum_parts_are_as_cooked(const tum_call *call, const msgpack_object *shape) {
    if (is_name(shape)) {
        const tum_shape *cooked = tum_cooking_find_shape(call->cooking, tum_text_in(shape));
        const tum_shape *present = tum_world_find_shape(call->stage->world, TUM_NAME(tum_text_in(shape)));
        return cooked && present && cooked->hash == present->hash;
    }
    const msgpack_object *parts = tum_map_find(shape, "parts");
    for (uint32_t i = 0; parts && parts->type == MSGPACK_OBJECT_ARRAY && i < parts->via.array.size; i++)
        if (!tum_parts_are_as_cooked(call, tum_map_find(&parts->via.array.ptr[i], "shape"))) return false;
    return true;
}
