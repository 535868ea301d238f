// The limits on a shape's definition. Nothing here takes more than a pass over its lists.
#include "core/base/limits.h"
#include "core/cooking/internal.h"

static bool check_size(const char *key, double value, tum_error *error) {
    // A size that came through a float may lie a rounding outside the range.
    if (value >= TUM_MIN_SIZE * (1 - 1e-7) && value <= TUM_MAX_SIZE) return true;
    return tum_fail(error, TUM_BAD_REQUEST, "%s: %g is outside %g to %g m", key, value, TUM_MIN_SIZE, TUM_MAX_SIZE);
}

static bool check_count(const char *key, uint64_t count, uint32_t least, uint32_t most, tum_error *error) {
    if (count < least)
        return tum_fail(error, TUM_BAD_REQUEST, "%s: has %u, needs at least %u", key, (unsigned)count, least);
    return count <= most ||
           tum_fail(error, TUM_LIMIT, "%s: %llu is more than the limit of %u", key, (unsigned long long)count, most);
}

static bool in_range(dv3 p) {
    return fabs(p.x) <= TUM_MAX_COORDINATE && fabs(p.y) <= TUM_MAX_COORDINATE && fabs(p.z) <= TUM_MAX_COORDINATE;
}

dv3 tum_definition_scale(const tum_shape_def *def) {
    return def->scale.x == 0 && def->scale.y == 0 && def->scale.z == 0 ? (dv3){1, 1, 1} : def->scale;
}

static bool check_points(const char *key, const tum_shape_def *def, tum_error *error) {
    dv3 scale = tum_definition_scale(def);
    for (int axis = 0; axis < 3; axis++)
        if (dv3_at(scale, axis) == 0 || !isfinite(dv3_at(scale, axis)))
            return tum_fail(error, TUM_BAD_REQUEST, "scale: [%g, %g, %g] must be finite and have no zero", scale.x,
                            scale.y, scale.z);
    dbox box = DBOX_EMPTY;
    for (uint32_t i = 0; i < def->point_count; i++) {
        dv3 p = {def->points[i].x * scale.x, def->points[i].y * scale.y, def->points[i].z * scale.z};
        if (!in_range(p))
            return tum_fail(error, TUM_BAD_REQUEST, "%s: point %u, at [%g, %g, %g] when scaled, is outside ±%g m", key,
                            i, p.x, p.y, p.z, TUM_MAX_COORDINATE);
        box = dbox_include(box, p);
    }
    return dbox_extent(box) >= TUM_MIN_SIZE * (1 - 1e-6) ||
           tum_fail(error, TUM_BAD_REQUEST, "%s: too tiny: %g m across when scaled, and the least is %g m", key,
                    dbox_extent(box), TUM_MIN_SIZE);
}

static bool check_mesh(const tum_shape_def *def, tum_error *error) {
    if (!check_count("triangles", def->triangle_count, 1, TUM_MAX_TRIANGLES, error)) return false;
    if (!check_count("vertices", def->point_count, 3, TUM_MAX_MESH_VERTICES, error)) return false;
    for (uint32_t i = 0; i < 3 * def->triangle_count; i++)
        if (def->triangles[i] >= def->point_count)
            return tum_fail(error, TUM_BAD_REQUEST, "triangles[%u]: index %u is out of range: the vertices are 0 to %u",
                            i, def->triangles[i], def->point_count - 1);
    return check_points("vertices", def, error);
}

static bool check_heightfield(const tum_shape_def *def, tum_error *error) {
    if (!check_count("count[0]", def->count_x, 2, TUM_MAX_HEIGHTS_A_SIDE, error)) return false;
    if (!check_count("count[1]", def->count_z, 2, TUM_MAX_HEIGHTS_A_SIDE, error)) return false;
    if (!check_count("heights", (uint64_t)def->count_x * def->count_z, 4, TUM_MAX_HEIGHTS, error)) return false;
    if (!check_size("spacing", def->spacing_x, error) || !check_size("spacing", def->spacing_z, error)) return false;
    double reach = d_max((def->count_x - 1) * def->spacing_x, (def->count_z - 1) * def->spacing_z) / 2;
    if (reach > TUM_MAX_COORDINATE)
        return tum_fail(error, TUM_BAD_REQUEST, "spacing: the field would reach %g m from its centre, past %g m", reach,
                        TUM_MAX_COORDINATE);
    for (uint32_t i = 0; i < def->count_x * def->count_z; i++)
        if (!(fabsf(def->heights[i]) <= TUM_MAX_COORDINATE))
            return tum_fail(error, TUM_BAD_REQUEST, "heights[%u]: %g is outside ±%g m", i, def->heights[i],
                            TUM_MAX_COORDINATE);
    return true;
}

static bool check_compound(const tum_shape_def *def, tum_error *error) {
    if (!check_count("parts", def->part_count, 1, TUM_MAX_PIECES, error)) return false;
    uint64_t pieces = 0;
    for (uint32_t i = 0; i < def->part_count; i++) {
        const tum_shape_part *part = &def->parts[i];
        if (!part->shape) return tum_fail(error, TUM_BAD_REQUEST, "parts[%u].shape: is required", i);
        if (!in_range(dv3_from(part->pose.position)))
            return tum_fail(error, TUM_BAD_REQUEST, "parts[%u].position: is outside ±%g m", i, TUM_MAX_COORDINATE);
        float norm = quat_dot(part->pose.rotation, part->pose.rotation);
        if (!(norm > 1e-20f && norm < 1e20f))
            return tum_fail(error, TUM_BAD_REQUEST, "parts[%u].rotation: must be finite and not zero", i);
        if (part->shape->source->depth >= TUM_MAX_COMPOUND_DEPTH)
            return tum_fail(error, TUM_LIMIT, "parts[%u].shape: compounds may nest only %d deep", i,
                            TUM_MAX_COMPOUND_DEPTH);
        pieces += part->shape->pieces ? part->shape->pieces->count : 1;
    }
    return check_count("parts", pieces, 1, TUM_MAX_PIECES, error);
}

static bool check_capsule(const tum_shape_def *def, tum_error *error) {
    if (!check_size("radius", def->radius, error) || !check_size("height", def->height, error)) return false;
    return def->height >= 2 * def->radius * (1 - 1e-6) ||
           tum_fail(error, TUM_BAD_REQUEST, "height: %g is less than twice the radius, %g; it includes both caps",
                    def->height, def->radius);
}

static bool check_geometry(const tum_shape_def *def, tum_error *error) {
    switch (def->type) {
    case TUM_SPHERE: return check_size("radius", def->radius, error);
    case TUM_CAPSULE: return check_capsule(def, error);
    case TUM_CYLINDER: return check_size("radius", def->radius, error) && check_size("height", def->height, error);
    case TUM_BOX:
        return check_size("size[0]", def->size.x, error) && check_size("size[1]", def->size.y, error) &&
               check_size("size[2]", def->size.z, error);
    case TUM_HULL:
        return check_count("points", def->point_count, 4, TUM_MAX_HULL_POINTS, error) &&
               check_points("points", def, error);
    case TUM_PLANE: return true;
    case TUM_MESH: return check_mesh(def, error);
    case TUM_HEIGHTFIELD: return check_heightfield(def, error);
    case TUM_COMPOUND: return check_compound(def, error);
    default: return tum_fail(error, TUM_BAD_REQUEST, "type: %d is no type of shape", (int)def->type);
    }
}

uint32_t tum_material_places(const tum_shape_def *def) {
    switch (def->type) {
    case TUM_MESH: return def->triangle_count;
    case TUM_HEIGHTFIELD: return (def->count_x - 1) * (def->count_z - 1);
    case TUM_COMPOUND: return def->part_count;
    default: return 0;
    }
}

static bool check_material(const tum_material *material, uint32_t index, tum_error *error) {
    if (!memchr(material->name, 0, TUM_MAX_NAME_BYTES + 1) || !material->name[0])
        return tum_fail(error, TUM_BAD_REQUEST, "materials[%u].name: must have 1 to %d bytes", index,
                        TUM_MAX_NAME_BYTES);
    if (material->friction != TUM_OF_THE_BODY && !(material->friction >= 0 && material->friction <= 100))
        return tum_fail(error, TUM_BAD_REQUEST, "materials[%u].friction: is outside 0 to 100", index);
    return material->restitution == TUM_OF_THE_BODY || (material->restitution >= 0 && material->restitution <= 1) ||
           tum_fail(error, TUM_BAD_REQUEST, "materials[%u].restitution: is outside 0 to 1", index);
}

static bool check_materials(const tum_shape_def *def, tum_error *error) {
    if (!def->material_count && !def->material_of_count) return true;
    uint32_t places = tum_material_places(def);
    if (!places) return tum_fail(error, TUM_BAD_REQUEST, "materials: only a mesh, height field or compound has them");
    if (!check_count("materials", def->material_count, 1, TUM_MAX_MATERIALS, error)) return false;
    for (uint32_t i = 0; i < def->material_count; i++)
        if (!check_material(&def->materials[i], i, error)) return false;
    if (def->material_of_count != places && (def->material_of_count || def->material_count > 1)) {
        const char *place = def->type == TUM_MESH ? "triangle" : "part";
        return tum_fail(error, TUM_BAD_REQUEST, "material_of: has %u indices, and needs %u: one for each %s",
                        def->material_of_count, places, def->type == TUM_HEIGHTFIELD ? "cell" : place);
    }
    for (uint32_t i = 0; i < def->material_of_count; i++)
        if (def->material_of[i] >= def->material_count)
            return tum_fail(error, TUM_BAD_REQUEST,
                            "material_of[%u]: index %u is out of range: the materials are 0 to %u", i,
                            def->material_of[i], def->material_count - 1);
    return true;
}

bool tum_validate_definition(const tum_shape_def *def, tum_error *error) {
    return check_geometry(def, error) && check_materials(def, error);
}
