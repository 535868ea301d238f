#include "server/hosting/ensemble_orders.h"

#include "server/commands/ensemble.h"

typedef struct {
    const tum_call *call;
    const tum_ensemble *ensemble;
    tum_order_builder *builder;
} order_reader;

void tum_order_builder_free(tum_order_builder *builder) {
    for (uint32_t i = 0; i < builder->blocks.count; i++) free(builder->blocks.items[i]);
    array_free(&builder->blocks);
    array_free(&builder->replacements);
}

static void *allocate(const order_reader *reader, size_t count, size_t size) {
    array_push(&reader->builder->blocks, tum_alloc(count, size));
    return reader->builder->blocks.items[reader->builder->blocks.count - 1];
}

static const tum_field *field_of(const order_reader *reader, uint32_t key) {
    return &reader->call->method->params->fields[key];
}

#define PATH_OF(reader, key) TUM_AT_KEY(NULL, field_of(reader, key)->name)

// ---- Arrays. Each of these gives NULL for an absent key.

static bool read_copies(const order_reader *reader, uint32_t key, const uint32_t **copies) {
    const tum_value *value = &reader->call->values[key];
    tum_fault *fault = reader->call->fault;
    uint32_t count = reader->ensemble->count;
    *copies = NULL;
    if (!value->object) return true;
    if (value->count > count)
        return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, PATH_OF(reader, key), "got %u items; there are %u copies",
                             value->count, count);

    uint32_t *read = allocate(reader, value->count, sizeof *read);
    if (!tum_read_indices(value, PATH_OF(reader, key), read, fault)) return false;
    for (uint32_t i = 0; i < value->count; i++)
        if (read[i] >= count)
            return tum_refuse_at(fault, TUM_CODE_BAD_REQUEST, TUM_AT_INDEX(PATH_OF(reader, key), i),
                                 "got %u; want a copy from 0 to %u", read[i], count - 1);
    *copies = read;
    return true;
}

static bool read_doubles(const order_reader *reader, uint32_t key, size_t rows, size_t width, const double **numbers) {
    const tum_value *value = &reader->call->values[key];
    *numbers = NULL;
    if (!value->object) return true;
    if (value->count != rows * width)
        return tum_refuse_at(reader->call->fault, TUM_CODE_BAD_REQUEST, PATH_OF(reader, key),
                             "got %u numbers; want %zu for each of %zu copies", value->count, width, rows);
    double *read = allocate(reader, value->count, sizeof *read);
    *numbers = read;
    return tum_read_floats(field_of(reader, key), value, PATH_OF(reader, key), read, reader->call->fault);
}

// A row for each copy, which acts during the ticks.
static bool read_inputs(const order_reader *reader, uint32_t key, size_t width, const float **numbers) {
    const double *wide;
    if (!read_doubles(reader, key, reader->ensemble->count, width, &wide)) return false;
    if (!wide) return true;
    if (!reader->builder->order.ticks)
        return tum_refuse_at(reader->call->fault, TUM_CODE_BAD_REQUEST, PATH_OF(reader, key),
                             "it acts in a tick, and ticks is 0");

    uint32_t count = reader->call->values[key].count;
    float *narrow = allocate(reader, count, sizeof *narrow);
    for (uint32_t i = 0; i < count; i++) narrow[i] = (float)wide[i];
    *numbers = narrow;
    return true;
}

// ---- Replacements

static bool add_replacement(const order_reader *reader, bool *is_target, uint32_t key, tum_replacement replacement) {
    if (is_target[replacement.target])
        return tum_refuse_at(reader->call->fault, TUM_CODE_BAD_REQUEST, PATH_OF(reader, key),
                             "copy %u is to be replaced twice", replacement.target);
    is_target[replacement.target] = true;
    if (replacement.source != replacement.target) array_push(&reader->builder->replacements, replacement);
    return true;
}

static bool read_copying(const order_reader *reader, bool *is_target) {
    const uint32_t *sources;
    const uint32_t *targets;
    if (!read_copies(reader, TUM_ENSEMBLE_COPY_FROM, &sources) || !read_copies(reader, TUM_ENSEMBLE_COPY_TO, &targets))
        return false;
    uint32_t source_count = reader->call->values[TUM_ENSEMBLE_COPY_FROM].count;
    uint32_t count = reader->call->values[TUM_ENSEMBLE_COPY_TO].count;
    if (!sources != !targets || (source_count != 1 && source_count != count))
        return tum_refuse(reader->call->fault, TUM_CODE_BAD_REQUEST,
                          "copy_from: give it with copy_to, and with one item or as many as that has");

    for (uint32_t i = 0; targets && i < count; i++) {
        tum_replacement replacement = {.target = targets[i], .source = sources[source_count == 1 ? 0 : i]};
        if (!add_replacement(reader, is_target, TUM_ENSEMBLE_COPY_TO, replacement)) return false;
    }
    return true;
}

static bool read_resets(const order_reader *reader, bool *is_target) {
    uint32_t count = reader->call->values[TUM_ENSEMBLE_RESET].count;
    size_t joints = reader->ensemble->joints.count;
    const uint32_t *targets;
    const double *values;
    const double *speeds;
    if (!read_copies(reader, TUM_ENSEMBLE_RESET, &targets) ||
        !read_doubles(reader, TUM_ENSEMBLE_RESET_VALUE, count, joints, &values) ||
        !read_doubles(reader, TUM_ENSEMBLE_RESET_SPEED, count, joints, &speeds))
        return false;

    for (uint32_t i = 0; targets && i < count; i++) {
        tum_replacement replacement = {.target = targets[i],
                                       .source = TUM_NONE,
                                       .values = values ? values + i * joints : NULL,
                                       .speeds = speeds ? speeds + i * joints : NULL};
        if (!add_replacement(reader, is_target, TUM_ENSEMBLE_RESET, replacement)) return false;
    }
    return true;
}

static void point_at_replacements(tum_order_builder *builder) {
    builder->order.replacements = builder->replacements.items;
    builder->order.replacement_count = builder->replacements.count;
}

void tum_order_reset_of_all(const tum_ensemble *ensemble, tum_order_builder *builder) {
    for (uint32_t i = 0; i < ensemble->count; i++)
        array_push(&builder->replacements, (tum_replacement){.target = i, .source = TUM_NONE});
    point_at_replacements(builder);
}

// ---- Inputs. These refuse what the core would, before any copy has changed.

static bool check_joint_inputs(const tum_ensemble *ensemble, const tum_ensemble_order *order, tum_fault *fault) {
    size_t count = (size_t)ensemble->count * ensemble->joints.count;
    for (size_t i = 0; (order->speed || order->target) && i < count; i++) {
        tum_joint_traits traits = ensemble->joint_traits[i % ensemble->joints.count];
        tum_id joint = ensemble->joints.items[i % ensemble->joints.count];
        if (order->speed && !traits.has_motor)
            return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "speed: joint %u has no motor", joint);
        if (order->target && !traits.has_spring)
            return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "target: joint %u has no spring", joint);
        if (order->speed && traits.turns && fabsf(order->speed[i]) > TUM_MAX_SPIN)
            return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "speed[%zu]: got %g; want at most %g rad/s", i,
                              order->speed[i], TUM_MAX_SPIN);
        if (order->target && traits.is_length && order->target[i] < 0)
            return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "target[%zu]: got %g; want a length", i, order->target[i]);
    }
    return true;
}

static bool check_pushes(const tum_ensemble *ensemble, const char *key, const float *numbers, tum_fault *fault) {
    size_t count = 3 * (size_t)ensemble->count * ensemble->bodies.count;
    for (size_t i = 0; numbers && i < count; i++) {
        size_t body = i / 3 % ensemble->bodies.count;
        if (numbers[i] != 0 && !ensemble->takes_forces[body])
            return tum_refuse(fault, TUM_CODE_BAD_REQUEST, "%s[%zu]: forces don't move body %u; want 0", key, i,
                              ensemble->bodies.items[body]);
    }
    return true;
}

static bool read_all_inputs(const order_reader *reader) {
    const tum_ensemble *ensemble = reader->ensemble;
    tum_ensemble_order *order = &reader->builder->order;
    tum_fault *fault = reader->call->fault;
    size_t joints = ensemble->joints.count;
    size_t axes = 3 * (size_t)ensemble->bodies.count;
    return read_inputs(reader, TUM_ENSEMBLE_EFFORT, joints, &order->effort) &&
           read_inputs(reader, TUM_ENSEMBLE_SPEED, joints, &order->speed) &&
           read_inputs(reader, TUM_ENSEMBLE_TARGET, joints, &order->target) &&
           read_inputs(reader, TUM_ENSEMBLE_FORCE, axes, &order->force) &&
           read_inputs(reader, TUM_ENSEMBLE_TORQUE, axes, &order->torque) &&
           check_joint_inputs(ensemble, order, fault) && check_pushes(ensemble, "force", order->force, fault) &&
           check_pushes(ensemble, "torque", order->torque, fault);
}

bool tum_read_ensemble_order(const tum_call *call, const tum_ensemble *ensemble, tum_order_builder *builder) {
    order_reader reader = {.call = call, .ensemble = ensemble, .builder = builder};
    builder->order.ticks = (uint32_t)tum_number_or(&call->values[TUM_ENSEMBLE_TICKS], 1);
    if (call->values[TUM_ENSEMBLE_HASH].flag)
        builder->order.hashes = allocate(&reader, ensemble->count, sizeof *builder->order.hashes);

    bool *is_target = allocate(&reader, ensemble->count, sizeof *is_target);
    bool ok = read_copying(&reader, is_target) && read_resets(&reader, is_target) && read_all_inputs(&reader);
    point_at_replacements(builder);
    return ok;
}
