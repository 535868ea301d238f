#include "core/shapes/polytope.h"

#include <libqhull_r/libqhull_r.h>
#include <libqhull_r/poly_r.h>
#include <stdio.h>

#include "core/shapes/sets.h"

void tum_polytope_free(tum_polytope *polytope) {
    array_free(&polytope->vertices);
    array_free(&polytope->corners);
    array_free(&polytope->ends);
}

dv3 tum_polytope_normal(const tum_polytope *polytope, uint32_t face) {
    uint32_t first = tum_polytope_first(polytope, face);
    dv3 sum = {0, 0, 0};
    for (uint32_t k = first + 2; k < polytope->ends.items[face]; k++)
        sum = dv3_add(sum, triangle_normal(tum_polytope_corner(polytope, first), tum_polytope_corner(polytope, k - 1),
                                           tum_polytope_corner(polytope, k)));
    return sum;
}

tum_moments tum_polytope_moments(const tum_polytope *polytope, dv3 origin) {
    tum_moments moments = {0};
    for (uint32_t face = 0; face < polytope->ends.count; face++) {
        uint32_t first = tum_polytope_first(polytope, face);
        for (uint32_t k = first + 2; k < polytope->ends.items[face]; k++)
            tum_moments_add_triangle(&moments, dv3_sub(tum_polytope_corner(polytope, first), origin),
                                     dv3_sub(tum_polytope_corner(polytope, k - 1), origin),
                                     dv3_sub(tum_polytope_corner(polytope, k), origin));
    }
    return moments;
}

uint32_t *tum_polytope_owners(const tum_polytope *polytope) {
    uint32_t *owners = tum_alloc(polytope->corners.count, sizeof *owners);
    for (uint32_t face = 0, corner = 0; face < polytope->ends.count; face++)
        while (corner < polytope->ends.items[face]) owners[corner++] = face;
    return owners;
}

uint32_t *tum_polytope_twins(const tum_polytope *polytope) {
    uint32_t count = polytope->corners.count, paired = 0;
    uint32_t *twins = tum_alloc(count, sizeof *twins);
    const uint32_t *corners = polytope->corners.items;
    tum_table edges = {0};
    for (uint32_t face = 0, corner = 0; face < polytope->ends.count; face++) {
        for (; corner < polytope->ends.items[face]; corner++) {
            uint32_t from = corners[corner], to = corners[tum_polytope_next(polytope, face, corner)];
            uint32_t seen = tum_table_first(&edges, key_of_two(u32_min(from, to), u32_max(from, to)), corner);
            twins[corner] = TUM_NONE;
            if (twins[seen] == TUM_NONE && corners[seen] != from) {
                twins[corner] = seen, twins[seen] = corner;
                paired += 2;
            }
        }
    }
    tum_table_free(&edges);
    if (paired == count) return twins;
    free(twins);
    return NULL;
}

// Gives `polytope` those of `points` that its corners name.
static void take_vertices(tum_polytope *polytope, const dv3 *points, uint32_t count) {
    uint32_t *places = tum_alloc(count, sizeof *places);
    for (uint32_t k = 0; k < polytope->corners.count; k++) places[polytope->corners.items[k]] = 1;
    polytope->vertices = (tum_points){0};
    for (uint32_t i = 0; i < count; i++) {
        if (!places[i]) continue;
        places[i] = polytope->vertices.count;
        array_push(&polytope->vertices, points[i]);
    }
    for (uint32_t k = 0; k < polytope->corners.count; k++)
        polytope->corners.items[k] = places[polytope->corners.items[k]];
    free(places);
}

void tum_polytope_compact(tum_polytope *polytope) {
    tum_points all = polytope->vertices;
    take_vertices(polytope, all.items, all.count);
    array_free(&all);
}

// The offset from `origin` of the point farthest from the span of the first `known` axes through it.
static dv3 farthest_offset(const dv3 *points, uint32_t count, dv3 origin, const dv3 *axes, int known) {
    dv3 best = {0, 0, 0};
    for (uint32_t i = 0; i < count; i++) {
        dv3 offset = dv3_sub(points[i], origin);
        for (int k = 0; k < known; k++) offset = dv3_add_scaled(offset, axes[k], -dv3_dot(offset, axes[k]));
        if (dv3_dot(offset, offset) > dv3_dot(best, best)) best = offset;
    }
    return best;
}

double tum_rough_width(const dv3 *points, uint32_t count) {
    if (count < 4) return 0;
    dv3 axes[2] = {0}, origin = dv3_add(points[0], farthest_offset(points, count, points[0], axes, 0));
    for (int k = 0; k < 2; k++) axes[k] = dv3_unit(farthest_offset(points, count, origin, axes, k));
    return dv3_length(farthest_offset(points, count, origin, axes, 2));
}

// Lists a facet's points anticlockwise, from the lowest index.
static void read_facet(qhT *qh, facetT *facet, tum_polytope *out) {
    setT *ring = qh_facet3vertex(qh, facet);
    int size = qh_setsize(qh, ring), start = 0;
    for (int k = 1; k < size; k++)
        if (SETelemt_(ring, k, vertexT)->point < SETelemt_(ring, start, vertexT)->point) start = k;
    for (int k = size; k > 0; k--)
        array_push(&out->corners, (uint32_t)qh_pointid(qh, SETelemt_(ring, (start + k) % size, vertexT)->point));
    array_push(&out->ends, out->corners.count);
    qh_settempfree(qh, &ring);
}

// Qhull's order of facets follows its rounding, which differs between platforms.
static void sort_faces(const tum_polytope *from, tum_polytope *to) {
    tum_ranking order = {0};
    for (uint32_t face = 0; face < from->ends.count; face++) array_push(&order, (tum_ranked){0, face});
    for (uint32_t corner = 2; corner-- > 0;) {
        for (uint32_t i = 0; i < order.count; i++)
            order.items[i].rank = from->corners.items[tum_polytope_first(from, order.items[i].item) + corner];
        tum_sort_ranking(&order);
    }
    for (uint32_t i = 0; i < order.count; i++) {
        uint32_t face = order.items[i].item;
        for (uint32_t k = tum_polytope_first(from, face); k < from->ends.items[face]; k++)
            array_push(&to->corners, from->corners.items[k]);
        array_push(&to->ends, to->corners.count);
    }
    array_free(&order);
}

// Qhull reports a fault by a jump, also from the calls that read its result.
static bool read_facets(qhT *qh, tum_polytope *out) {
    if (setjmp(qh->errexit)) return false;
    qh->NOerrexit = False;
    for (facetT *facet = qh->facet_list; facet && facet->next; facet = facet->next) read_facet(qh, facet, out);
    return true;
}

static bool run_qhull(dv3 *points, uint32_t count, char *options, tum_polytope *out) {
    char unread[64];
    FILE *messages = fmemopen(unread, sizeof unread, "w"); // or it would print them
    qhT *qh = tum_alloc(1, sizeof *qh);
    qh_zero(qh, messages);
    bool built = qh_new_qhull(qh, 3, (int)count, &points->x, False, options, NULL, messages) == 0;
    built = built && read_facets(qh, out);
    int leaked_blocks, leaked_bytes;
    qh_freeqhull(qh, !qh_ALL);
    qh_memfreeshort(qh, &leaked_blocks, &leaked_bytes);
    free(qh);
    if (messages) (void)fclose(messages);
    return built;
}

bool tum_polytope_hull(const dv3 *points, uint32_t count, double tolerance, uint32_t max_vertices, tum_polytope *hull) {
    *hull = (tum_polytope){0};
    dbox box = dbox_of(points, count);
    double extent = dbox_extent(box), width = tum_rough_width(points, count);
    if (!(width > 1e-9 * extent)) return false;
    dv3 center = dbox_center(box), *scaled = tum_alloc(count, sizeof *scaled);
    for (uint32_t i = 0; i < count; i++) scaled[i] = dv3_scale(dv3_sub(points[i], center), 1 / extent);
    // Q5 and Q12 skip and forgive checks of the facets' thickness; W is the least height worth adding; Q9 adds the
    // highest point first, and TA stops after so many.
    char options[96];
    int length = snprintf(options, sizeof options, "qhull Pp Q5 Q12 W%.0fe-12", d_max(1, 1e12 * tolerance / extent));
    if (max_vertices) (void)snprintf(options + length, sizeof options - (size_t)length, " Q9 TA%u", max_vertices - 4);
    tum_polytope unsorted = {0};
    bool built = run_qhull(scaled, count, options, &unsorted);
    if (built) {
        sort_faces(&unsorted, hull);
        take_vertices(hull, points, count);
    }
    tum_polytope_free(&unsorted);
    free(scaled);
    return built;
}
