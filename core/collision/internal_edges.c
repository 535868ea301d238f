// Throughout, `s` is the subshape whose edges are in question, and `other` is what touches it.
#include "core/collision/internal_edges.h"

#include "core/collision/occlusion.h"

// Colliders are where the tick starts, so a point and a normal on one are taken back to then.
static void take_back_to_start(tum_contact_side side, vec *point, vec *normal) {
    if (side.now == side.start) return;
    *point = tum_from_local(side.start, tum_to_local(side.now, *point));
    *normal = mat_apply(side.start->axes, mat_apply(side.now->inverse_axes, *normal));
}

static bool is_occluded(tum_contact_side side, vec point, vec normal, float slop) {
    take_back_to_start(side, &point, &normal);
    return tum_is_occluded(side.collider, side.start, point, normal, slop);
}

bool tum_is_hidden_at_seam(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances, vec point,
                           vec normal) {
    take_back_to_start(side, &point, &normal);
    float flush = TUM_FLUSH * tolerances.slop;
    return tum_is_occluded_by_neighbour(side.collider, point, normal, opposite.start->center, flush);
}

static float separation_along(const tum_subshape *other, const tum_subshape *s, vec normal) {
    return -tum_support_height(other, -normal) - tum_support_height(s, normal);
}

// Moves a point round a curved surface to where that faces against `normal`, as a rolling contact must be.
static vec slide_on_curve(const tum_subshape *s, vec point, vec old_normal, vec normal) {
    if (s->type != TUM_CYLINDER) return point + (old_normal - normal) * s->radius;

    vec radial = mat_apply(s->inverse_axes, normal) * (vec){-1, 0, -1};
    if (vec_length2(radial) < 0.5f) return point; // on its cap
    return tum_from_local(s, tum_to_local(s, point) * (vec){0, 1, 0} + radial * (s->half[0] / vec_length(radial)));
}

void tum_reorient(const tum_subshape *s, const tum_subshape *other, vec normal, tum_closest_points *closest) {
    vec on_other = slide_on_curve(other, tum_point_on_a(closest), closest->normal, normal);
    float height = vec_dot(on_other, normal) - tum_support_height(s, normal);
    *closest = (tum_closest_points){.normal = normal,
                                    .distance = height,
                                    .point = on_other - normal * height,
                                    .vertex_a = TUM_NO_VERTEX,
                                    .vertex_b = TUM_NO_VERTEX};
}

// ---- Triangles, whose neighbours are known

// In the other's frame, the point that tells which side of a triangle it is on. A plank that lies over a crest has its
// centre under the planes of the triangles beyond, so this is a point near the contact. Only what is sunk deep goes by
// its centre, since the part at the contact may have gone through.
static vec viewpoint_of(const tum_subshape *s, const tum_subshape *other, const tum_closest_points *closest) {
    bool is_plain = vec_dot(closest->normal, tum_normal_towards(s, other->center)) > 0.5f;
    if (is_plain || closest->distance < -other->inner_radius) return tum_to_local(other, other->center);
    return tum_inner_point_near(other, tum_to_local(other, tum_point_on_a(closest)));
}

static vec normal_facing(const tum_subshape *s, const tum_subshape *other, vec viewpoint) {
    return tum_normal_towards(s, tum_from_local(other, viewpoint));
}

// What lies across the one or two edges of a triangle that a contact is on.
typedef struct {
    bool rises_at_inactive_edge; // a neighbour across a flat or concave edge is above the contact's plane
    bool rises_at_active_edge;   // one across a convex edge is, so the normal belongs to that neighbour
    bool at_corner;
    bool has_unknown_neighbours; // at an open edge, or round a corner
    uint32_t active_edges;       // a bit for each of those edges that is active
    vec face_normal;             // the triangle's or a rising neighbour's, whichever the overlap is less deep along
} neighbourhood;

// `up` is the triangle's normal on the other's side.
static neighbourhood examine_neighbours(const tum_subshape *s, const tum_subshape *other, vec up,
                                        const tum_closest_points *closest, float slop) {
    const tum_local_triangle *triangle = s->triangle;
    tum_triangle t = tum_triangle_with_neighbours(triangle);
    vec normal = mat_apply(s->inverse_axes, closest->normal);
    vec point = tum_to_local(s, closest->point);
    bool front = vec_dot(mat_apply(s->inverse_axes, up), triangle->normal) > 0;

    // The edges that the point is on, or else nearest to.
    tum_f4 outside = tum_edge_distances(triangle, point);
    uint32_t edges = 7 & i4_bits(outside >= f_min(f4_largest(outside)[0], 0) - slop - 1e-6f * s->outer_radius);
    bool at_corner = edges & (edges - 1);
    neighbourhood found = {.at_corner = at_corner,
                           .has_unknown_neighbours = at_corner,
                           .active_edges = edges & tum_active_edges_from(t.active_edges, front),
                           .face_normal = up};

    for (uint32_t k = 0; k < 3; k++) {
        if (!(edges >> k & 1)) continue;
        bool open = v3_is_zero(v3_sub(t.wings[k], t.corners[(k + 2) % 3]));
        if (open) {
            found.has_unknown_neighbours = true;
            continue;
        }

        // Across an inactive edge, a neighbour that only lies in the contact's plane counts too.
        vec wing = vec_from(t.wings[k]) - triangle->origin - point;
        bool active = found.active_edges >> k & 1;
        if (vec_dot(wing, normal) <= (active || at_corner ? 1e-4f : -1e-4f) * vec_length(wing)) continue;
        found.rises_at_inactive_edge |= !active;
        found.rises_at_active_edge |= active;
        if (!active || closest->distance > 0) continue;

        vec wing_normal = vec_cross(wing, triangle->corners[(k + 1) % 3] - triangle->corners[k]);
        wing_normal = vec_normalize_or(mat_apply(s->axes, front ? wing_normal : -wing_normal), up);
        if (separation_along(other, s, wing_normal) > separation_along(other, s, found.face_normal))
            found.face_normal = wing_normal;
    }
    return found;
}

// At a saddle, two active edges meet and bend upwards. Each occludes the other's end, and no face's normal is right.
// Extended a little past that end, an edge lies under the surface, and gives a contact perpendicular to itself.
// Returns whether one of `edges` did.
static bool try_saddle_edges(const tum_subshape *s, const tum_subshape *other, uint32_t edges, float slop,
                             tum_closest_points *closest) {
    tum_triangle t = tum_triangle_with_neighbours(s->triangle);
    const vec *corners = s->triangle->corners;
    float extension = 4 * slop - f_min(closest->distance, 0);
    for (; edges; edges &= edges - 1) {
        int k = __builtin_ctz(edges);
        assert(k < 3);
        vec from = tum_from_local(s, corners[k]);
        vec along = mat_apply(s->axes, corners[(k + 1) % 3] - corners[k]);
        float length = vec_length(along);
        tum_subshape segment = tum_segment_subshape(from + along * 0.5f, along / length, 0.5f * length + extension);
        tum_closest_points found;
        tum_find_closest_points(other, &segment, INFINITY, &(tum_pair_hint){0}, &found);

        vec normal = mat_apply(s->inverse_axes, found.normal);
        vec own_corner = corners[(k + 2) % 3] - corners[k];
        vec wing = vec_from(t.wings[k]) - s->triangle->origin - corners[k];
        if (fabsf(vec_dot(found.normal, segment.axes.y)) > 1e-3f) continue;         // it is at an end
        if (vec_dot(own_corner, normal) > 0 || vec_dot(wing, normal) > 0) continue; // a face rises above it
        if (vec_length(found.point - closest->point) > 2 * extension) continue;     // it is somewhere else
        *closest = found;
        return true;
    }
    return false;
}

// Gives a ghost contact on a triangle the normal of a face, if it rests on that.
static tum_edge_fix reorient_to_triangle(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                                         vec viewpoint, vec face_normal, bool at_corner, tum_closest_points *closest) {
    const tum_subshape *s = side.now;
    const tum_subshape *other = opposite.now;
    float slop = 0.25f * tolerances.slop;
    vec up = normal_facing(s, other, viewpoint);

    // If it has changed sides since the start of the tick, it has gone through a neighbour.
    vec up_at_start = normal_facing(side.start, opposite.start, viewpoint);
    if (vec_dot(mat_apply(s->inverse_axes, up), mat_apply(side.start->inverse_axes, up_at_start)) < 0)
        return TUM_CONTACT_DISCARDED;

    // If it dips far below the new plane beside the triangle, as over a crest, then it doesn't rest on that plane.
    tum_reorient(s, other, face_normal, closest);
    uint32_t vertex = 0;
    vec lowest = tum_support(other, -closest->normal, &vertex);
    float dip = vec_dot(closest->point - lowest, closest->normal) + other->radius + f_min(closest->distance, 0);
    float max_dip = at_corner ? 2 * tolerances.slop : 0.5f * tolerances.margin;
    bool beside = i4_bits(tum_edge_distances(s->triangle, tum_to_local(s, lowest)) > slop);
    return beside && dip > max_dip ? TUM_CONTACT_DISCARDED : TUM_CONTACT_REORIENTED;
}

static tum_edge_fix fix_triangle(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                                 tum_closest_points *closest) {
    const tum_subshape *s = side.now;
    const tum_subshape *other = opposite.now;
    float slop = 0.25f * tolerances.slop;
    if (vec_length2(closest->normal - tum_normal_towards(s, other->center)) < 1e-10f) return TUM_CONTACT_KEPT;
    vec viewpoint = viewpoint_of(s, other, closest);
    vec up = normal_facing(s, other, viewpoint);

    neighbourhood around = examine_neighbours(s, other, up, closest, slop);
    bool is_ghost = around.rises_at_inactive_edge || around.rises_at_active_edge ||
                    (around.has_unknown_neighbours && is_occluded(side, closest->point, closest->normal, slop));
    if (!is_ghost) return TUM_CONTACT_KEPT;
    if (around.at_corner && around.active_edges &&
        try_saddle_edges(s, other, around.active_edges, tolerances.slop, closest))
        return TUM_CONTACT_KEPT;
    if (around.rises_at_active_edge && closest->distance > 0) return TUM_CONTACT_DISCARDED;
    return reorient_to_triangle(side, opposite, tolerances, viewpoint, around.face_normal, around.at_corner, closest);
}

// ---- Convex pieces, whose neighbours must be searched for

// The closest point of a subshape to one far outside. On a hull that is usually on an edge from `top`, its support
// vertex in that direction, so those edges are tried before GJK.
static vec closest_to_far_point(const tum_subshape *s, uint32_t top, vec far) {
    if (s->type != TUM_HULL) return tum_closest_to_point(far, s, INFINITY).point;
    const tum_convex *hull = s->hull;
    assert(top < hull->vertex_count);
    vec corner = vec_from(hull->vertices[top]);
    vec to_far = tum_to_local(s, far) - corner;

    vec best_step = {0, 0, 0};
    float best_gain = 0;
    for (uint32_t edge = hull->first_edge[top]; edge < hull->first_edge[top + 1]; edge++) {
        vec along = vec_from(hull->vertices[hull->edge_vertices[edge]]) - corner;
        float projection = vec_dot(along, to_far);
        if (projection <= 0) continue;
        vec step = along * f_min(projection / vec_length2(along), 1);
        float gain = vec_dot(step, 2 * to_far - step); // |to_far|^2 - |to_far - step|^2
        if (gain > best_gain) {
            best_gain = gain;
            best_step = step;
        }
    }
    if (best_gain == 0) return tum_from_local(s, corner);

    // It is the closest point if none of the hull lies beyond it.
    to_far -= best_step;
    float beyond = vec_dot(tum_local_support(s, to_far, &top) - corner - best_step, to_far);
    if (beyond <= 2e-6f * s->outer_radius * vec_length(to_far)) return tum_from_local(s, corner + best_step);
    return tum_closest_to_point(far, s, INFINITY).point;
}

// Whether the subshape's face or edge with this normal is unoccluded a little way from `point`. At the foot of a wall
// or a ramp it is, and along a flush join it is not. It looks towards each subshape's centre.
//
// A predicted path may dip far into a floor before it meets a wall. So on static and kinematic geometry it also looks
// opposite to where the other starts.
static bool is_exposed_near(tum_contact_side side, tum_contact_side opposite, vec point, vec normal,
                            tum_tolerances tolerances) {
    const tum_subshape *s = side.now;
    vec start = tum_from_local(s, tum_to_local(side.start, opposite.start->center));
    const vec targets[3] = {opposite.now->center, s->center, start};
    uint32_t vertex = 0;
    float top = vec_dot(tum_support(s, normal, &vertex), normal) + s->radius;
    float slop = 0.25f * tolerances.slop;

    for (int k = 0; k < (side.collider->solid ? 2 : 3); k++) {
        vec tangent = targets[k] - point;
        tangent -= normal * vec_dot(tangent, normal);
        if (k < 2) tangent = vec_normalize_or(tangent, (vec){0, 0, 0}) * (2 * tolerances.margin);
        vec sample = point + tangent + normal * (top - vec_dot(point, normal));
        // From far out along the normal, the closest point stays on the face or edge that has that normal.
        if (s->type != TUM_HULL || !tum_hull_contains(s->hull, tum_to_local(s, sample), 0.01f * slop))
            sample = closest_to_far_point(s, vertex, sample + normal * (1000 * tolerances.margin));
        if (!(vec_dot(sample, normal) > top - slop)) continue;

        if (is_occluded(side, sample, normal, slop)) continue;
        if (!tum_is_hidden_at_seam(side, opposite, tolerances, sample, normal)) return true;
    }
    return false;
}

// Of the exposed faces within `range` of the contact, the normal of the one with the greatest separation, or zero.
static vec best_exposed_face(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances, float range,
                             const tum_closest_points *closest) {
    const tum_subshape *s = side.now;
    const tum_subshape *other = opposite.now;
    vec point = tum_to_local(s, closest->point);
    vec best_normal = {0, 0, 0};
    float best_separation = f_min(closest->distance, 0) - range;
    for (uint32_t f = 0; f < tum_flat_face_count(s); f++) {
        tum_plane plane = tum_face_plane(s, f);
        if (tum_plane_distance(plane, vec_to_v3(point)) < -range) continue;

        vec normal = mat_apply(s->axes, vec_from(plane.normal));
        float separation = -tum_support_height(other, -normal) - vec_dot(normal, s->position) - plane.offset;
        if (separation > best_separation && is_exposed_near(side, opposite, closest->point, normal, tolerances)) {
            best_separation = separation;
            best_normal = normal;
        }
    }
    return best_normal;
}

// Gives a ghost contact on a piece the normal of an exposed face, if there is one near.
static tum_edge_fix reorient_to_piece(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                                      tum_closest_points *closest) {
    // What is deep inside static or kinematic geometry may leave by any exposed face, however far. In a dynamic body
    // it may go a few times its depth, since a hidden face would only push it into the next piece.
    float shallow = 0.5f * tolerances.margin;
    float range = shallow;
    if (closest->distance < -shallow) range = side.collider->solid ? -4 * closest->distance : INFINITY;
    vec normal = best_exposed_face(side, opposite, tolerances, range, closest);
    if (vec_is_zero(normal)) return closest->distance > -shallow ? TUM_CONTACT_DISCARDED : TUM_CONTACT_KEPT;

    tum_reorient(side.now, opposite.now, normal, closest);
    return TUM_CONTACT_REORIENTED;
}

static tum_edge_fix fix_piece(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                              bool stays_clear, tum_closest_points *closest) {
    if (!is_occluded(side, closest->point, closest->normal, 0.25f * tolerances.slop)) return TUM_CONTACT_KEPT;
    // The occluding piece is nearer, and its contact is enough until this one is about to be touched.
    if (stays_clear && side.collider->shape->type == TUM_MESH) return TUM_CONTACT_DISCARDED;
    if (is_exposed_near(side, opposite, closest->point, closest->normal, tolerances)) return TUM_CONTACT_KEPT;
    return reorient_to_piece(side, opposite, tolerances, closest);
}

tum_edge_fix tum_fix_internal_edge(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                                   bool stays_clear, tum_closest_points *closest) {
    assert(side.now->type == side.start->type && opposite.now->type == opposite.start->type);
    if (!tum_is_composite(side.collider) || side.now->type == TUM_PLANE) return TUM_CONTACT_KEPT;
    // A plane or a triangle has no centre to be on one side of a surface.
    if (!TUM_SHAPE_KINDS[opposite.now->type].convex) return TUM_CONTACT_KEPT;

    if (side.now->type == TUM_TRIANGLE) return fix_triangle(side, opposite, tolerances, closest);
    return fix_piece(side, opposite, tolerances, stays_clear, closest);
}

// ---- Seams between separate bodies

tum_edge_fix tum_fix_seam(tum_contact_side side, tum_contact_side opposite, tum_tolerances tolerances,
                          tum_closest_points *closest) {
    assert(side.collider->neighbours && !side.collider->solid && TUM_SHAPE_KINDS[opposite.now->type].convex);
    const tum_subshape *s = side.now;
    if (s->type == TUM_PLANE) return TUM_CONTACT_KEPT;

    // Fixing an internal edge may have left the point beside the subshape.
    vec point = closest->point;
    if (tum_is_composite(side.collider)) point = tum_closest_to_point(point, s, INFINITY).point;
    if (!tum_is_hidden_at_seam(side, opposite, tolerances, point, closest->normal)) return TUM_CONTACT_KEPT;
    if (is_exposed_near(side, opposite, point, closest->normal, tolerances)) return TUM_CONTACT_KEPT;
    if (s->type != TUM_TRIANGLE) return reorient_to_piece(side, opposite, tolerances, closest);

    // The triangle may itself be buried, as the side of a closed mesh is.
    vec viewpoint = viewpoint_of(s, opposite.now, closest);
    vec up = normal_facing(s, opposite.now, viewpoint);
    if (!is_exposed_near(side, opposite, point, up, tolerances)) return TUM_CONTACT_DISCARDED;
    return reorient_to_triangle(side, opposite, tolerances, viewpoint, up, false, closest);
}
