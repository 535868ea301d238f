#include "core/collision/skim.h"

#include "core/collision/search.h"

enum { GROUPS = TUM_SKIM_VERTICES / 4 };
_Static_assert((int)TUM_SKIM_VERTICES <= (int)TUM_PATCH_POINTS, "every vertex may touch");

void tum_start_skimming(const tum_element *e, const tum_element *triangle, float margin, tum_skimmer *s) {
    s->count = e->type == TUM_SPHERE ? 1 : e->type == TUM_CAPSULE ? 2 : e->type <= TUM_HULL ? tum_vertex_count(e) : 0;
    float curve = 0.5f * vec_length(e->turn) * e->swing; // how far a vertex may stray from its tangent
    bool suits = s->count <= TUM_SKIM_VERTICES && curve <= 2 * margin && vec_is_zero(triangle->turn);
    s->groups = suits ? (s->count + 3) / 4 : 0;
    s->reach = margin + e->radius + f_max(curve - 0.5f * margin, 0);
    vec shift = e->position - e->center, w = e->turn;
    vec travel = e->travel - triangle->travel + vec_cross(w, e->center - e->pivot);
    const mat *m = &e->axes;
    for (uint32_t g = 0; g < s->groups; g++) {
        tum_f4 u, v, t;
        if (e->type == TUM_HULL)
            u = f4_load(e->hull->x + 4 * g), v = f4_load(e->hull->y + 4 * g), t = f4_load(e->hull->z + 4 * g);
        else
            u = (tum_f4){1, 1, -1, -1} * e->half[0], v = (tum_f4){1, -1, 1, -1} * e->half[1],
            t = f4_splat(g ? -e->half[2] : e->half[2]);
        tum_f4 x = s->start[g].x = u * m->x[0] + v * m->y[0] + t * m->z[0] + shift[0];
        tum_f4 y = s->start[g].y = u * m->x[1] + v * m->y[1] + t * m->z[1] + shift[1];
        tum_f4 z = s->start[g].z = u * m->x[2] + v * m->y[2] + t * m->z[2] + shift[2];
        s->end[g].x = x + travel[0] + (z * w[1] - y * w[2]);
        s->end[g].y = y + travel[1] + (x * w[2] - z * w[0]);
        s->end[g].z = z + travel[2] + (y * w[0] - x * w[1]);
    }
}

// Each vertex's distance from a plane.
typedef struct {
    tum_f4 start[GROUPS], end[GROUPS];
    float center;
} distances;

static inline void measure(const tum_skimmer *s, vec normal, float offset, distances *d) {
    d->center = -offset;
    for (uint32_t g = 0; g < s->groups; g++) {
        d->start[g] = s->start[g].x * normal[0] + s->start[g].y * normal[1] + s->start[g].z * normal[2] - offset;
        d->end[g] = s->end[g].x * normal[0] + s->end[g].y * normal[1] + s->end[g].z * normal[2] - offset;
    }
}

// Seen along an edge, the triangle with all within `reach` of it is a quadrant. Is there a line through its corner
// that has every vertex beyond it? Those outside the edge bound its slope from below, and the others from above.
static bool clears_edge(const tum_skimmer *s, const distances *height, const distances *overhang) {
    tum_f4 steepest = f4_splat(0), flattest = f4_splat(INFINITY);
    for (uint32_t g = 0; g < s->groups; g++) {
        tum_f4 out[2] = {overhang->start[g] - s->reach, overhang->end[g] - s->reach};
        tum_f4 dip[2] = {s->reach - height->start[g], s->reach - height->end[g]};
        for (int k = 0; k < 2; k++) {
            tum_i4 outside = out[k] > 0;
            tum_f4 slope = dip[k] / tum_f4_select(outside, out[k], f4_min(out[k], f4_splat(-1e-20f)));
            steepest = f4_max(steepest, f4_keep(outside, slope));
            flattest = f4_min(flattest, tum_f4_select(outside, f4_splat(INFINITY), slope));
        }
    }
    return !i4_bits(flattest <= f4_largest(steepest));
}

// Where the vertices are with respect to one edge, a bit for each.
typedef struct {
    uint32_t ever, always; // beyond it
    uint32_t elsewhere;    // they meet the face's plane beyond it, so are a neighbour's affair
    uint32_t marginal;     // they land just beyond it, or are under the face and may have come round it
} edge_verdict;

static inline edge_verdict judge_edge(const tum_skimmer *s, const distances *height, const distances *overhang,
                                      float radius, float margin) {
    edge_verdict v = {0};
    for (uint32_t g = 0; g < s->groups; g++) {
        tum_f4 from = overhang->start[g], to = overhang->end[g];
        tum_f4 above = height->start[g] - radius, below = radius - height->end[g];
        tum_f4 landing = from * below + to * above; // the overhang on landing, times above + below
        tum_i4 lands = (above > 0) & (below > 0);
        // The overhang where the line to the centre meets the plane, likewise scaled.
        tum_f4 crossing = from * height->center - overhang->center * height->start[g];
        v.ever |= i4_bits(f4_max(from, to) > 0) << 4 * g;
        v.always |= i4_bits(f4_min(from, to) > 0) << 4 * g;
        v.elsewhere |= i4_bits((lands & (landing > 2 * margin * (above + below))) | ((above <= 0) & (from > 0)))
                       << 4 * g;
        v.marginal |= i4_bits((lands & (landing > 0)) | ((height->start[g] < 0) & (crossing > 0))) << 4 * g;
    }
    return v;
}

bool tum_skim(const tum_skimmer *s, const tum_element *e, const tum_element *triangle, tum_tolerances tolerances,
              tum_patch *patch) {
    if (s->groups == 0) return false;
    // The triangle's frame has its origin at the element's centre.
    const tum_facet *facet = triangle->facet;
    float level = vec_dot(facet->normal, facet->corners[0]), side = level > 0 ? -1 : 1;
    vec up = mat_apply(triangle->axes, facet->normal) * side, travel = e->travel - triangle->travel;
    distances height, overhang;
    measure(s, up, side * level, &height);
    uint32_t low = 0;
    for (uint32_t g = 0; g < s->groups; g++) low |= i4_bits(f4_min(height.start[g], height.end[g]) < s->reach) << 4 * g;
    low &= UINT32_MAX >> (32 - s->count);
    patch->normal = up, patch->count = 0;
    if (!low) return true;

    uint32_t over = low, marginal = 0, crossed_edges = 0;
    tum_f4 nearest = f4_max(tum_facet_overhang(facet, mat_apply(triangle->rows, travel)), -facet->out_offset);
    for (uint32_t edges = i4_bits(nearest > e->radius - e->outer - e->swing) & 7; edges; edges &= edges - 1) {
        uint32_t edge = (uint32_t)__builtin_ctz(edges);
        vec out = mat_apply(triangle->axes, (vec){facet->out_x[edge], facet->out_y[edge], facet->out_z[edge]});
        measure(s, out, facet->out_offset[edge] + 0.25f * tolerances.slop, &overhang);
        edge_verdict verdict = judge_edge(s, &height, &overhang, e->radius, tolerances.margin);
        if (!(low & ~verdict.always) && clears_edge(s, &height, &overhang)) return true;
        crossed_edges |= (uint32_t)(((verdict.ever | verdict.marginal) & low) != 0) << edge;
        over &= ~(verdict.always | verdict.elsewhere);
        marginal |= verdict.marginal;
    }
    if (over & marginal) return false;
    // A flat or hollow edge can't be touched before the faces beside it, but a ridge can.
    if (crossed_edges &&
        crossed_edges & tum_facet_active_edges(facet) / (side > 0 ? TUM_ACTIVE_FRONT : TUM_ACTIVE_BACK))
        return false;

    vec lever = e->center - e->pivot - up * e->radius;
    for (; over; over &= over - 1) {
        uint32_t vertex = (uint32_t)__builtin_ctz(over), g = vertex / 4, k = vertex % 4;
        float start = height.start[g][k] - e->radius, lowest = f_min(start, height.end[g][k] - e->radius);
        vec arm = lever + (vec){s->start[g].x[k], s->start[g].y[k], s->start[g].z[k]};
        patch->points[patch->count] =
            (tum_patch_point){arm - up * (0.5f * f_min(start, tolerances.margin)), start, lowest};
        patch->count += lowest <= tolerances.margin;
    }
    return true;
}
