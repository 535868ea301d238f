#include "core/collision/cover.h"

#include "core/collision/gap.h"
#include "core/collision/search.h"

typedef struct {
    tum_search search;
    vec point, normal;
    float slop;
} cover_search;

bool tum_hull_holds(const tum_convex *hull, vec point, float slop) {
    tum_f4 weights = {point[0], point[1], point[2], -1};
    for (uint32_t f = 0, last = hull->face_count - 1; f <= last; f += 4) {
        tum_f4 p[4]; // each a normal, and then its offset
        for (uint32_t k = 0; k < 4; k++) memcpy(&p[k], &hull->planes[u32_min(f + k, last)], sizeof p[k]);
        tum_f4 heights = f4_sums(p[0] * weights, p[1] * weights, p[2] * weights, p[3] * weights);
        if (i4_bits(heights > slop)) return false;
    }
    return true;
}

// `point` and `normal` are in the hull's frame.
static bool hull_covers(const tum_convex *hull, vec point, vec normal, float slop) {
    if (!tum_hull_holds(hull, point, slop)) return false;
    vec top = vec_from(hull->vertices[tum_hull_support(hull, normal, 0)]);
    return vec_dot(top - point, normal) > slop + 1e-4f * hull->outer_radius;
}

static bool element_covers(const cover_search *cover, const tum_element *e) {
    if (e->type == TUM_HULL)
        return hull_covers(e->hull, tum_to_local(e, cover->point), mat_apply(e->rows, cover->normal), cover->slop);
    bool rises = e->type == TUM_PLANE ? vec_dot(cover->normal, e->axes.y) < 0.9999999f
                                      : tum_extent(e, cover->normal) - vec_dot(cover->normal, cover->point) >
                                            cover->slop + 1e-4f * e->outer;
    return rises && tum_point_gap(cover->point, e, cover->slop).distance <= cover->slop;
}

static void visit_cover(tum_search *search, const tum_element *e) {
    if (element_covers((const cover_search *)search, e)) search->until = -1;
}

// `cover` is in the frame of the whole shape, and `pad` adds rounding to its slop.
static bool piece_covers(const cover_search *cover, const tum_piece *piece, const tum_convex *skipped, vec pad) {
    mat rows = {piece->rows[0], piece->rows[1], piece->rows[2]};
    if (7 & i4_bits(vec_abs(mat_apply(rows, cover->point - piece->center)) > piece->half + pad)) return false;
    if (piece->shape->type == TUM_HULL)
        return piece->shape->convex != skipped &&
               hull_covers(piece->shape->convex, mat_apply(rows, cover->point - vec_from(piece->pose.position)),
                           mat_apply(rows, cover->normal), cover->slop);
    tum_element e;
    tum_make_element(&(tum_collider){0}, piece->shape, &piece->pose, &e);
    return element_covers(cover, &e);
}

static bool pieces_cover(const cover_search *cover, const tum_pieces *pieces, const tum_convex *skipped) {
    vec pad = f4_splat(cover->slop + 2e-6f * vec_length(cover->point));
    aabb box = {vec_to_v3(cover->point - pad), vec_to_v3(cover->point + pad)};
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &pieces->bvh);
    for (uint32_t item; tum_bvh_next_in_box(&walk, box, &item);)
        if (piece_covers(cover, &pieces->items[item], skipped, pad)) return true;
    return false;
}

bool tum_is_covered(const tum_collider *collider, const tum_element *known, vec point, vec normal, float slop) {
    if (collider->solid) {
        mat rows = mat_transpose(mat_from_quat(collider->pose.rotation));
        cover_search cover = {.point = mat_apply(rows, point - vec_from(collider->pose.position)),
                              .normal = mat_apply(rows, normal),
                              .slop = slop};
        // A compound may use one hull many times.
        return pieces_cover(&cover, collider->shape->solid, collider->shape->type == TUM_MESH ? known->hull : NULL);
    }
    tum_collider still = {.shape = collider->shape, .pose = collider->pose};
    cover_search cover = {{visit_cover, 1}, point, normal, slop};
    tum_element probe = tum_ball_element(point, 0);
    tum_search_elements(&still, &probe, slop, &cover.search);
    return cover.search.until < 0;
}
