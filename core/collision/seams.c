#include "core/collision/seams.h"

#include "core/collision/cover.h"
#include "core/collision/search.h"

static bool is_covered(tum_side side, vec point, vec normal, float slop) {
    if (side.now != side.start) {
        point = tum_from_local(side.start, tum_to_local(side.now, point));
        normal = mat_apply(side.start->axes, mat_apply(side.now->rows, normal));
    }
    return tum_is_covered(side.collider, side.start, point, normal, slop);
}

static float separation_along(const tum_element *other, const tum_element *e, vec normal) {
    return -tum_extent(other, -normal) - tum_extent(e, normal);
}

// Slides a point round an element's curved surface to where that faces against `normal`, as a rolling contact must.
static vec roll_round(const tum_element *e, vec point, vec was, vec normal) {
    if (e->type != TUM_CYLINDER) return point + (was - normal) * e->radius;
    vec radial = mat_apply(e->rows, normal) * (vec){-1, 0, -1};
    if (vec_length2(radial) < 0.5f) return point; // on its cap
    return tum_from_local(e, tum_to_local(e, point) * (vec){0, 1, 0} + radial * (e->half[0] / vec_length(radial)));
}

static tum_seam turn_gap(const tum_element *e, const tum_element *other, vec normal, tum_gap *gap) {
    vec on_other = roll_round(other, gap->point + gap->normal * gap->distance, gap->normal, normal);
    float height = vec_dot(on_other, normal) - tum_extent(e, normal);
    *gap = (tum_gap){normal, height, on_other - normal * height, TUM_NO_VERTEX, TUM_NO_VERTEX, 0};
    return TUM_SEAM_TURNED;
}

// What lies beyond the edges of a triangle that a contact is on.
typedef struct {
    bool level;     // a flat or hollow neighbour rises along the normal
    bool sheltered; // one beyond a ridge does
    bool unknown;   // there may be others: at an open edge, or round a corner
    bool corner;
    uint32_t active_edges; // a bit for each of those edges that is one
    vec way_out;           // the triangle's normal or a sheltering neighbour's, whichever the other is less deep along
} surroundings;

static surroundings look_round(const tum_element *e, const tum_element *other, vec up, const tum_gap *gap, float slop) {
    tum_triangle t = tum_facet_surroundings(e->facet);
    vec normal = mat_apply(e->rows, gap->normal), at = tum_to_local(e, gap->point);
    bool front = vec_dot(mat_apply(e->rows, up), e->facet->normal) > 0;
    tum_f4 overhang = tum_facet_overhang(e->facet, at);
    uint32_t edges = 7 & i4_bits(overhang >= f_min(f4_largest(overhang)[0], 0) - slop - 1e-6f * e->outer);
    surroundings found = {.corner = edges & (edges - 1), .way_out = up};
    found.unknown = found.corner;
    found.active_edges = edges & t.active_edges / (front ? TUM_ACTIVE_FRONT : TUM_ACTIVE_BACK);
    for (uint32_t k = 0; k < 3; k++) {
        if (!(edges >> k & 1)) continue;
        if (v3_is_zero(v3_sub(t.wings[k], t.corners[(k + 2) % 3]))) {
            found.unknown = true;
            continue;
        }
        vec wing = vec_from(t.wings[k]) - e->facet->origin - at;
        bool ridge = t.active_edges & (front ? TUM_ACTIVE_FRONT : TUM_ACTIVE_BACK) << k;
        if (vec_dot(wing, normal) <= (ridge || found.corner ? 1e-4f : -1e-4f) * vec_length(wing)) continue;
        found.level |= !ridge, found.sheltered |= ridge;
        if (!ridge || gap->distance > 0) continue;
        vec beyond = vec_cross(wing, e->facet->corners[(k + 1) % 3] - e->facet->corners[k]);
        beyond = vec_normalize_or(mat_apply(e->axes, front ? beyond : -beyond), up);
        if (separation_along(other, e, beyond) > separation_along(other, e, found.way_out)) found.way_out = beyond;
    }
    return found;
}

// At a saddle a ridge bends upwards, so each stretch of it covers the next one's end, and no face will do instead.
// Carried on a little past that end, a stretch lies under the surface, and gives the gap square to itself.
static bool rest_on_ridge(const tum_element *e, const tum_element *other, uint32_t ridges, float slop, tum_gap *gap) {
    tum_triangle t = tum_facet_surroundings(e->facet);
    const vec *corners = e->facet->corners;
    float overshoot = 4 * slop - f_min(gap->distance, 0);
    for (; ridges; ridges &= ridges - 1) {
        int k = __builtin_ctz(ridges);
        vec from = tum_from_local(e, corners[k]), along = mat_apply(e->axes, corners[(k + 1) % 3] - corners[k]);
        tum_element line =
            tum_line_element(from + along * 0.5f, along / vec_length(along), 0.5f * vec_length(along) + overshoot);
        tum_gap found;
        tum_find_gap(other, &line, INFINITY, &(tum_pair_hint){0}, &found);
        vec normal = mat_apply(e->rows, found.normal);
        vec own = corners[(k + 2) % 3] - corners[k], wing = vec_from(t.wings[k]) - e->facet->origin - corners[k];
        if (fabsf(vec_dot(found.normal, line.axes.y)) > 1e-3f || vec_dot(own, normal) > 0 ||
            vec_dot(wing, normal) > 0 || vec_length(found.point - gap->point) > 2 * overshoot)
            continue;
        *gap = found;
        return true;
    }
    return false;
}

static tum_seam mend_triangle(tum_side side, tum_side facing, tum_tolerances tolerances, tum_gap *gap) {
    const tum_element *e = side.now, *other = facing.now;
    float slop = 0.25f * tolerances.slop;
    vec up = tum_normal_towards(e, other->center);
    if (vec_length2(gap->normal - up) < 1e-10f) return TUM_SEAM_NONE;
    surroundings round = look_round(e, other, up, gap, slop);
    if (!round.level && !round.sheltered && !(round.unknown && is_covered(side, gap->point, gap->normal, slop)))
        return TUM_SEAM_NONE;
    if (round.corner && round.active_edges && rest_on_ridge(e, other, round.active_edges, tolerances.slop, gap))
        return TUM_SEAM_NONE;
    if (round.sheltered && gap->distance > 0) return TUM_SEAM_HIDDEN;
    // To have changed sides, it has gone through a neighbour.
    if (vec_dot(mat_apply(e->rows, up),
                mat_apply(side.start->rows, tum_normal_towards(side.start, facing.start->center))) < 0)
        return TUM_SEAM_HIDDEN;
    turn_gap(e, other, round.way_out, gap);
    // If it dips far below this plane somewhere else, as over a crest, then this plane is not what it rests on.
    uint32_t vertex = 0;
    vec lowest = tum_support(other, -gap->normal, &vertex);
    float dip = vec_dot(gap->point - lowest, gap->normal) + other->radius + f_min(gap->distance, 0);
    bool beside = i4_bits(tum_facet_overhang(e->facet, tum_to_local(e, lowest)) > slop);
    return beside && dip > (round.corner ? 2 * tolerances.slop : 0.5f * tolerances.margin) ? TUM_SEAM_HIDDEN
                                                                                           : TUM_SEAM_TURNED;
}

// The point of an element that is nearest to one far outside. On a hull that is mostly on an edge from `top`, its
// farthest vertex that way.
static vec nearest_to_far(const tum_element *e, uint32_t top, vec far) {
    if (e->type != TUM_HULL) return tum_point_gap(far, e, INFINITY).point;
    const tum_convex *hull = e->hull;
    vec corner = vec_from(hull->vertices[top]), away = tum_to_local(e, far) - corner, best = {0, 0, 0};
    float best_gain = 0;
    for (uint32_t link = hull->first_edge[top]; link < hull->first_edge[top + 1]; link++) {
        vec edge = vec_from(hull->vertices[hull->edge_vertices[link]]) - corner;
        float lead = vec_dot(edge, away);
        if (lead <= 0) continue;
        vec step = edge * f_min(lead / vec_length2(edge), 1);
        float gain = vec_dot(step, 2 * away - step); // in the squared distance
        if (gain > best_gain) best_gain = gain, best = step;
    }
    if (best_gain == 0) return tum_from_local(e, corner);
    away -= best;
    float beyond = vec_dot(tum_local_support(e, away, &top) - corner - best, away);
    return beyond <= 2e-6f * e->outer * vec_length(away) ? tum_from_local(e, corner + best)
                                                         : tum_point_gap(far, e, INFINITY).point;
}

// Whether a piece's surface with this normal is uncovered a little way from `point`: at the foot of a wall or a
// ramp it is, and along a flush join it is not.
static bool is_exposed_near(tum_side side, const tum_element *other, vec point, vec normal, tum_tolerances tolerances) {
    const vec goals[2] = {other->center, side.now->center};
    uint32_t vertex = 0;
    float top = vec_dot(tum_support(side.now, normal, &vertex), normal) + side.now->radius;
    float slop = 0.25f * tolerances.slop;
    for (int k = 0; k < 2; k++) {
        vec way = goals[k] - point;
        way = vec_normalize_or(way - normal * vec_dot(way, normal), (vec){0, 0, 0});
        vec near = point + way * (2 * tolerances.margin) + normal * (top - vec_dot(point, normal));
        // From far out along the normal, the nearest point stays on the face or edge that has that normal.
        if (side.now->type != TUM_HULL || !tum_hull_holds(side.now->hull, tum_to_local(side.now, near), 0.01f * slop))
            near = nearest_to_far(side.now, vertex, near + normal * (1000 * tolerances.margin));
        if (vec_dot(near, normal) > top - slop && !is_covered(side, near, normal, slop)) return true;
    }
    return false;
}

static uint32_t face_count(const tum_element *e) {
    if (e->type == TUM_HULL) return e->hull->face_count;
    return e->type == TUM_BOX ? 6 : e->type == TUM_CYLINDER ? 2 : 0;
}

static tum_plane face_plane(const tum_element *e, uint32_t face) {
    static const vec NORMALS[6] = {{0, 1, 0}, {0, -1, 0}, {1, 0, 0}, {-1, 0, 0}, {0, 0, 1}, {0, 0, -1}};
    if (e->type == TUM_HULL) return e->hull->planes[face];
    return (tum_plane){vec_to_v3(NORMALS[face]), vec_dot(vec_abs(NORMALS[face]), e->half)};
}

static tum_seam mend_piece(tum_side side, const tum_element *other, tum_tolerances tolerances, bool hovers,
                           tum_gap *gap) {
    const tum_element *e = side.now;
    if (!is_covered(side, gap->point, gap->normal, 0.25f * tolerances.slop)) return TUM_SEAM_NONE;
    // The piece that covers it is nearer, and speaks for both until this one is about to be touched.
    if (hovers && side.collider->shape->type == TUM_MESH) return TUM_SEAM_HIDDEN;
    if (is_exposed_near(side, other, gap->point, gap->normal, tolerances)) return TUM_SEAM_NONE;
    float shallow = 0.5f * tolerances.margin;
    // What is buried in the scenery may leave by any exposed face, however far.
    float reach = gap->distance < -tolerances.margin && !side.collider->solid ? INFINITY : shallow;
    float best = f_min(gap->distance, 0) - reach;
    vec at = tum_to_local(e, gap->point), best_normal = {0, 0, 0};
    for (uint32_t f = 0; f < face_count(e); f++) {
        tum_plane plane = face_plane(e, f);
        if (tum_plane_distance(plane, vec_to_v3(at)) < -reach) continue;
        vec normal = mat_apply(e->axes, vec_from(plane.normal));
        float separation = -tum_extent(other, -normal) - vec_dot(normal, e->position) - plane.offset;
        if (separation > best && is_exposed_near(side, other, gap->point, normal, tolerances))
            best = separation, best_normal = normal;
    }
    if (!vec_is_zero(best_normal)) return turn_gap(e, other, best_normal, gap);
    return gap->distance > -shallow ? TUM_SEAM_HIDDEN : TUM_SEAM_NONE;
}

tum_seam tum_mend_seam(tum_side side, tum_side facing, tum_tolerances tolerances, bool hovers, tum_gap *gap) {
    // A plane or a triangle has no centre to be on one side of a surface.
    if (tum_is_one_element(side.collider) || side.now->type == TUM_PLANE || facing.now->type >= TUM_PLANE)
        return TUM_SEAM_NONE;
    return side.now->type == TUM_TRIANGLE ? mend_triangle(side, facing, tolerances, gap)
                                          : mend_piece(side, facing.now, tolerances, hovers, gap);
}
