// A random scene as a scene file. Numbers have all their digits.
#include "tests/core/world/random_scene.h"

static void write_vector(FILE *file, const char *key, dv3 value) {
    fprintf(file, ", \"%s\": [%.17g, %.17g, %.17g]", key, value.x, value.y, value.z);
}

static void write_number(FILE *file, const char *key, double value) { fprintf(file, ", \"%s\": %.17g", key, value); }

static void write_pose(FILE *file, dv3 position, quat rotation) {
    write_vector(file, "position", position);
    fprintf(file, ", \"rotation\": [%.9g, %.9g, %.9g, %.9g]", rotation.x, rotation.y, rotation.z, rotation.w);
}

static const char *separator(uint32_t index) { return index ? ", " : ""; }

static void write_points(FILE *file, const char *key, const tum_shape_def *def) {
    fprintf(file, ", \"%s\": [", key);
    for (uint32_t i = 0; i < def->point_count; i++) {
        dv3 point = def->points[i];
        fprintf(file, "%s%.17g, %.17g, %.17g", separator(i), point.x, point.y, point.z);
    }
    fputs("]", file);
}

static void write_shape(FILE *file, const tum_shape *shape) {
    static const char *const NAMES[TUM_SHAPE_TYPES] = {
        [TUM_SPHERE] = "sphere", [TUM_CAPSULE] = "capsule",         [TUM_BOX] = "box",
        [TUM_HULL] = "hull",     [TUM_CYLINDER] = "cylinder",       [TUM_PLANE] = "plane",
        [TUM_MESH] = "mesh",     [TUM_HEIGHTFIELD] = "heightfield", [TUM_COMPOUND] = "compound"};
    tum_shape_def def = tum_shape_describe(shape);
    fprintf(file, "{\"type\": \"%s\"", NAMES[def.type]);
    switch (def.type) {
    case TUM_SPHERE: write_number(file, "radius", def.radius); break;
    case TUM_CAPSULE:
    case TUM_CYLINDER:
        write_number(file, "radius", def.radius);
        write_number(file, "height", def.height);
        break;
    case TUM_BOX: write_vector(file, "size", def.size); break;
    case TUM_HULL: write_points(file, "points", &def); break;
    case TUM_MESH:
        write_points(file, "vertices", &def);
        fputs(", \"triangles\": [", file);
        for (uint32_t i = 0; i < 3 * def.triangle_count; i++) fprintf(file, "%s%u", separator(i), def.triangles[i]);
        fputs("]", file);
        break;
    case TUM_HEIGHTFIELD:
        fprintf(file, ", \"count\": [%u, %u], \"spacing\": [%.17g, %.17g], \"heights\": [", def.count_x, def.count_z,
                def.spacing_x, def.spacing_z);
        for (uint32_t i = 0; i < def.count_x * def.count_z; i++) fprintf(file, "%s%.9g", separator(i), def.heights[i]);
        fputs("]", file);
        break;
    case TUM_COMPOUND:
        fputs(", \"parts\": [", file);
        for (uint32_t i = 0; i < def.part_count; i++) {
            fprintf(file, "%s{\"shape\": ", separator(i));
            write_shape(file, def.parts[i].shape);
            write_pose(file, dv3_from(def.parts[i].pose.position), def.parts[i].pose.rotation);
            fputs("}", file);
        }
        fputs("]", file);
        break;
    default: break;
    }
    fputs("}", file);
}

static void write_body(FILE *file, const tum_body_def *body) {
    fputs("{\"shape\": ", file);
    write_shape(file, body->shape);
    write_pose(file, body->position, body->rotation);
    write_number(file, "friction", body->friction);
    if (body->motion == TUM_STATIC) {
        fputs(", \"motion\": \"static\"}", file);
        return;
    }
    write_vector(file, "velocity", dv3_from(body->velocity));
    write_vector(file, "angular_velocity", dv3_from(body->angular_velocity));
    write_number(file, "mass", body->mass);
    write_number(file, "restitution", body->restitution);
    write_number(file, "rolling_resistance", body->rolling_resistance);
    write_number(file, "mask", body->mask);
    fputs("}", file);
}

static void write_joint(FILE *file, const tum_joint_def *joint) {
    static const char *const NAMES[TUM_JOINT_TYPES] = {[TUM_BALL] = "ball",
                                                       [TUM_HINGE] = "hinge",
                                                       [TUM_SLIDER] = "slider",
                                                       [TUM_FIXED] = "fixed",
                                                       [TUM_DISTANCE] = "distance"};
    if (joint->type == TUM_GEAR) {
        fprintf(file, "{\"type\": \"gear\", \"joint_a\": %u, \"joint_b\": %u, \"ratio\": %.17g}", joint->joint_a,
                joint->joint_b, joint->ratio);
        return;
    }
    const tum_joint_options *options = &joint->options;
    fprintf(file, "{\"type\": \"%s\", \"a\": %u", NAMES[joint->type], joint->a);
    if (joint->b) write_number(file, "b", joint->b);
    write_vector(file, "anchor", joint->anchor);
    if (joint->has_anchor_b) write_vector(file, "anchor_b", joint->anchor_b);
    if (joint->has_axis) write_vector(file, "axis", dv3_from(joint->axis));
    if (options->has_limits) fprintf(file, ", \"limits\": [%.9g, %.9g]", options->low, options->high);
    if (options->has_swing_limit) write_number(file, "swing_limit", options->swing_limit);
    if (options->has_motor)
        fprintf(file, ", \"motor\": {\"speed\": 0, \"%s\": %.9g}",
                tum_joint_turns(joint->type) ? "max_torque" : "max_force", options->motor_max_force);
    if (options->is_servo)
        fprintf(file, ", \"spring\": {\"stiffness\": %.9g, \"damping\": %.9g, \"%s\": %.9g}", options->spring_stiffness,
                options->spring_damping, tum_joint_turns(joint->type) ? "max_torque" : "max_force",
                options->has_spring_cap ? options->spring_max_force : TUM_MAX_FORCE);
    else if (options->has_spring)
        fprintf(file, ", \"spring\": {\"hertz\": %.9g, \"damping_ratio\": %.9g}", options->spring_hertz,
                options->spring_damping_ratio);
    fputs(options->collide ? ", \"collide\": true}" : "}", file);
}

void write_scene_json(const random_scene *scene, FILE *file) {
    fprintf(file, "{\"settings\": {\"sleep\": %s", scene->settings.sleep ? "true" : "false");
    write_number(file, "tick_rate", scene->settings.tick_rate);
    write_vector(file, "gravity", dv3_from(scene->settings.gravity));
    fputs("},\n\"bodies\": [", file);
    for (uint32_t i = 0; i < scene->body_count; i++) {
        fputs(i ? ",\n" : "\n", file);
        write_body(file, &scene->bodies[i]);
    }
    fputs("],\n\"joints\": [", file);
    for (uint32_t i = 0; i < scene->joint_count; i++) {
        fputs(i ? ",\n" : "\n", file);
        write_joint(file, &scene->joints[i]);
    }
    fputs("]}\n", file);
}
