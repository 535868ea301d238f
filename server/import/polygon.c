// Ear clipping (Meisters, 1975), on the face as seen along its mean normal. Corners are rounded to integers, so that
// every test of a side is exact and no two tests disagree.
//
// Each ear takes its triangle out of the outline's winding number. So if all ears turn left, they cover just where that
// number is positive, and nothing outside the face can be covered.
#include "server/import/polygon.h"

#include <assert.h>

enum {
    GRID_BITS = 29,       // coordinates are within 2^29, so twice a triangle's area fits 63 bits
    MARGIN = 1 << 13,     // in grid units: about 1e-5 of the face, which is what a file's rounding may move a corner by
    CORNERS_PER_LEAF = 8, // of the tree of boxes
    MAX_GROWTH = 16,      // of the count of corners, by splitting edges
    // Boxes and corners that may be looked at, for each corner. A tight spiral takes a few thousand. A scribble would
    // take time without bound, and counts as crossing itself.
    WORK_PER_CORNER = 10000,
};
// Bevels and rounding can leave small loops in an outline, where no corner is an ear. Such corners are clipped anyway,
// up to this share of the face's area.
static const double FORCED_SHARE = 1e-3;

typedef struct {
    int64_t x, y;
} point;

typedef struct {
    point at;
    uint32_t vertex, previous, next;
    uint32_t queued; // how many times it is in the queue; it is tried only at the last
    bool is_clipped;
} corner;

typedef struct {
    point low, high;
    uint32_t live; // corners not yet clipped
} box;

typedef struct {
    tum_model_mesh *mesh;
    corner *corners;
    uint32_t count, live;
    int64_t work_left;
    uint32_t first; // any live corner
    // A binary tree over runs of corners, which lie close together (Ballard, 1981). Box i holds boxes 2i and 2i + 1.
    box *boxes;
    uint32_t leaves;
    tum_indices queue;
    double scale;  // grid units in one of the model's
    double margin; // how far an ear must stay from other corners, and from being flat
} outline;

typedef struct {
    uint32_t tip;
    point a, b, c;      // b is the tip, and the new edge runs from a to c
    int64_t slack;      // the margin, as twice the area of a triangle on the new edge
    bool tip_is_shared; // the outline comes to the tip's place more than once
} ear;

// A corner that lies along an edge.
typedef struct {
    double along;
    uint32_t vertex;
} touch;

typedef TUM_ARRAY(touch) touch_list;

static bool same_point(point a, point b) { return a.x == b.x && a.y == b.y; }
static bool same_place(dv3 a, dv3 b) { return a.x == b.x && a.y == b.y && a.z == b.z; }

// Twice the triangle's area; positive if c is to the left of the line from a to b.
static int64_t orient(point a, point b, point c) { return (b.x - a.x) * (c.y - a.y) - (b.y - a.y) * (c.x - a.x); }

void tum_add_triangle(tum_model_mesh *mesh, uint32_t a, uint32_t b, uint32_t c) {
    assert(a < mesh->vertices.count && b < mesh->vertices.count && c < mesh->vertices.count);
    const dv3 *at = mesh->vertices.items;
    if (same_place(at[a], at[b]) || same_place(at[b], at[c]) || same_place(at[c], at[a])) return;
    array_push(&mesh->corners, a);
    array_push(&mesh->corners, b);
    array_push(&mesh->corners, c);
}

void tum_add_strip(tum_model_mesh *mesh, const uint32_t *strip, uint32_t count) {
    for (uint32_t i = 0; i + 2 < count; i++)
        tum_add_triangle(mesh, strip[i], strip[i + 1 + i % 2], strip[i + 2 - i % 2]);
}

// The sum of a fan's normals. Where they cancel, as in a figure of eight, it is the largest of them.
static dv3 mean_normal(const dv3 *vertices, const uint32_t *face, uint32_t count) {
    dv3 sum = {0};
    dv3 largest = {0};
    for (uint32_t i = 1; i + 1 < count; i++) {
        dv3 normal = triangle_normal(vertices[face[0]], vertices[face[i]], vertices[face[i + 1]]);
        sum = dv3_add(sum, normal);
        if (dv3_dot(normal, normal) > dv3_dot(largest, largest)) largest = normal;
    }
    return dv3_length(sum) > 1e-9 * dv3_length(largest) ? sum : largest;
}

// Scales by a power of two, so that what is in line on a grid stays exactly in line.
static void project(outline *o, const uint32_t *face, dv3 normal) {
    const dv3 *vertices = o->mesh->vertices.items;
    dv3 across = dv3_cross(normal, fabs(normal.x) < fabs(normal.y) ? (dv3){1, 0, 0} : (dv3){0, 1, 0});
    dv3 up = dv3_cross(normal, across);
    double reach = 0;
    for (uint32_t i = 0; i < o->count; i++)
        reach = fmax(reach, dv3_length(dv3_sub(vertices[face[i]], vertices[face[0]])));
    int exponent;
    frexp(reach, &exponent);
    o->scale = ldexp(1, GRID_BITS - exponent);
    across = dv3_scale(across, o->scale / dv3_length(across));
    up = dv3_scale(up, o->scale / dv3_length(up));
    for (uint32_t i = 0; i < o->count; i++) {
        dv3 offset = dv3_sub(vertices[face[i]], vertices[face[0]]);
        o->corners[i] = (corner){.at = {llround(dv3_dot(offset, across)), llround(dv3_dot(offset, up))},
                                 .vertex = face[i],
                                 .previous = (i + o->count - 1) % o->count,
                                 .next = (i + 1) % o->count};
    }
}

static void build_boxes(outline *o) {
    o->leaves = 1;
    while (o->leaves * CORNERS_PER_LEAF < o->count) o->leaves *= 2;
    o->boxes = tum_alloc(2 * o->leaves, sizeof *o->boxes);
    for (uint32_t i = 0; i < o->count; i++) {
        point at = o->corners[i].at;
        for (uint32_t node = o->leaves + i / CORNERS_PER_LEAF; node; node /= 2) {
            box *b = &o->boxes[node];
            if (!b->live || at.x < b->low.x) b->low.x = at.x;
            if (!b->live || at.y < b->low.y) b->low.y = at.y;
            if (!b->live || at.x > b->high.x) b->high.x = at.x;
            if (!b->live || at.y > b->high.y) b->high.y = at.y;
            b->live++;
        }
    }
}

// `orient` for the box's corner that is farthest to the left of the line.
static int64_t orient_box(point from, point to, const box *b) {
    return orient(from, to, (point){to.y > from.y ? b->low.x : b->high.x, to.x > from.x ? b->high.y : b->low.y});
}

static bool is_beyond(int64_t low, int64_t high, int64_t a, int64_t b, int64_t c) {
    return (a < low - MARGIN && b < low - MARGIN && c < low - MARGIN) ||
           (a > high + MARGIN && b > high + MARGIN && c > high + MARGIN);
}

// Whether any of a box may be in the ear, on its edges, or within the margin of its new edge.
static bool overlaps(const ear *e, const box *b) {
    return !is_beyond(b->low.x, b->high.x, e->a.x, e->b.x, e->c.x) &&
           !is_beyond(b->low.y, b->high.y, e->a.y, e->b.y, e->c.y) && orient_box(e->a, e->b, b) >= 0 &&
           orient_box(e->b, e->c, b) >= 0 && orient_box(e->c, e->a, b) >= -e->slack;
}

static bool is_inside_tip(const ear *e, point p) { return orient(e->a, e->b, p) > 0 && orient(e->b, e->c, p) > 0; }

// A corner at the place of one of the ear's own, as at either end of a slit, blocks it only by an edge into it. From
// the new edge's ends such an edge would have to stop inside; from the tip it could pass right through.
static bool corner_blocks(const outline *o, ear *e, uint32_t index) {
    const corner *other = &o->corners[index];
    if (other->is_clipped || index == e->tip || same_point(other->at, e->a) || same_point(other->at, e->c))
        return false;
    if (!same_point(other->at, e->b)) return overlaps(e, &(box){.low = other->at, .high = other->at});
    e->tip_is_shared = true;
    return is_inside_tip(e, o->corners[other->previous].at) || is_inside_tip(e, o->corners[other->next].at);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the count
static bool box_blocks(outline *o, ear *e, uint32_t node) {
    o->work_left -= node < o->leaves ? 1 : CORNERS_PER_LEAF;
    if (!o->boxes[node].live || !overlaps(e, &o->boxes[node])) return false;
    if (node < o->leaves) return box_blocks(o, e, 2 * node) || box_blocks(o, e, 2 * node + 1);
    uint32_t start = (node - o->leaves) * CORNERS_PER_LEAF;
    for (uint32_t i = start; i < start + CORNERS_PER_LEAF && i < o->count; i++)
        if (corner_blocks(o, e, i)) return true;
    return false;
}

// The outline's winding number just inside an ear that no edge enters, by counting the edges that cross a ray toward
// +x. The ray starts at the tip, perturbed symbolically so that it meets no corner: by an infinitesimal toward the
// middle of the new edge, and by a smaller one upward.
static int winding_inside(const outline *o, const ear *e) {
    point inward = {e->a.x + e->c.x - 2 * e->b.x, e->a.y + e->c.y - 2 * e->b.y};
    int winding = 0;
    for (uint32_t n = 0, i = e->tip; n < o->live; n++, i = o->corners[i].next) {
        point from = o->corners[i].at;
        point to = o->corners[o->corners[i].next].at;
        bool from_is_above = from.y > e->b.y || (from.y == e->b.y && inward.y < 0);
        bool to_is_above = to.y > e->b.y || (to.y == e->b.y && inward.y < 0);
        if (from_is_above == to_is_above) continue;
        int64_t side = orient(from, to, e->b);
        if (!side) side = (to.x - from.x) * inward.y - (to.y - from.y) * inward.x;
        if (to_is_above && side > 0) winding++;
        if (from_is_above && side < 0) winding--;
    }
    return winding;
}

static ear make_ear(uint32_t tip, point a, point b, point c, double margin) {
    double dx = (double)(c.x - a.x);
    double dy = (double)(c.y - a.y);
    return (ear){.tip = tip, .a = a, .b = b, .c = c, .slack = (int64_t)(margin * sqrt(dx * dx + dy * dy))};
}

static ear ear_at(const outline *o, uint32_t tip) {
    const corner *c = &o->corners[tip];
    return make_ear(tip, o->corners[c->previous].at, c->at, o->corners[c->next].at, o->margin);
}

// A repeated corner, or one where the outline turns straight back. Clipping it covers nothing.
static bool is_spike(const ear *e) {
    return !orient(e->a, e->b, e->c) &&
           (e->a.x - e->b.x) * (e->c.x - e->b.x) + (e->a.y - e->b.y) * (e->c.y - e->b.y) >= 0;
}

static bool can_clip(outline *o, uint32_t tip) {
    ear e = ear_at(o, tip);
    if (is_spike(&e)) return true;
    if (orient(e.a, e.b, e.c) <= e.slack || box_blocks(o, &e, 1)) return false;
    // Where the outline runs back along itself, it may be a slit with the face on both sides, or a spur of no width.
    return !e.tip_is_shared || winding_inside(o, &e) > 0;
}

static void enqueue(outline *o, uint32_t index) {
    o->corners[index].queued++;
    array_push(&o->queue, index);
}

static void clip(outline *o, uint32_t tip) {
    corner *c = &o->corners[tip];
    corner *before = &o->corners[c->previous];
    corner *after = &o->corners[c->next];
    assert(o->live >= 3 && !c->is_clipped);
    assert(before->next == tip && after->previous == tip);

    tum_add_triangle(o->mesh, before->vertex, c->vertex, after->vertex);
    before->next = c->next;
    after->previous = c->previous;
    c->is_clipped = true;
    o->live--;
    o->first = c->previous;
    for (uint32_t node = o->leaves + tip / CORNERS_PER_LEAF; node; node /= 2) o->boxes[node].live--;
}

// Tries every corner, and then the neighbours of each that it clips. Those go to the back of the queue, which avoids
// fans of slivers. It starts after `first`, so a quad is split from its first corner to its third if it can be, as
// renderers do. Returns whether it clipped any.
static bool clip_ears(outline *o) {
    uint32_t live_before = o->live;
    o->work_left -= o->live;
    o->queue.count = 0;
    for (uint32_t i = o->first; o->queue.count < o->live;) {
        i = o->corners[i].next;
        enqueue(o, i);
    }
    for (uint32_t turn = 0; turn < o->queue.count && o->work_left >= 0; turn++) {
        uint32_t tip = o->queue.items[turn];
        corner *c = &o->corners[tip];
        assert(c->queued > 0);
        c->queued--;
        if (c->queued || o->live < 3 || !can_clip(o, tip)) continue;
        clip(o, tip);
        enqueue(o, c->next);
        enqueue(o, c->previous);
    }
    return o->live < live_before;
}

// Clips the corner with the smallest triangle, ear or not. Returns twice the area that it covered.
static double clip_smallest(outline *o) {
    uint32_t smallest = o->first;
    int64_t least = INT64_MAX;
    for (uint32_t n = 0, i = o->first; n < o->live; n++, i = o->corners[i].next) {
        ear e = ear_at(o, i);
        int64_t area = llabs(orient(e.a, e.b, e.c));
        if (area >= least) continue;
        least = area;
        smallest = i;
    }
    clip(o, smallest);
    return (double)least;
}

// Returns false if corners remain and none of them is an ear.
static bool clip_all_ears(outline *o) {
    // Ears with room to spare come first, so that nearly collinear corners make no slivers.
    o->margin = MARGIN;
    clip_ears(o);
    o->margin = 0;
    while (o->live >= 3)
        if (!clip_ears(o)) return false;
    return true;
}

static bool clip_with_force(outline *o) {
    double area = 0; // doubled, like every area here
    for (uint32_t i = 1; i + 1 < o->count; i++)
        area += (double)orient(o->corners[0].at, o->corners[i].at, o->corners[i + 1].at);
    double allowance = FORCED_SHARE * area + ldexp(MARGIN, GRID_BITS);
    while (!clip_all_ears(o)) {
        allowance -= clip_smallest(o);
        // A quad that looks crossed is a twisted one, and any two triangles are as good as the others.
        if ((allowance < 0 && o->count > 4) || o->work_left < 0) return false;
    }
    return true;
}

// Finds the corners that lie along an edge, to within the margin. The edge is given as a flat ear, from its tip to c.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the count
static void find_touches(outline *o, const ear *edge, uint32_t node, touch_list *touches) {
    o->work_left -= node < o->leaves ? 1 : CORNERS_PER_LEAF;
    const box *b = &o->boxes[node];
    if (is_beyond(b->low.x, b->high.x, edge->a.x, edge->b.x, edge->c.x) ||
        is_beyond(b->low.y, b->high.y, edge->a.y, edge->b.y, edge->c.y) ||
        orient_box(edge->a, edge->c, b) < -edge->slack || orient_box(edge->c, edge->a, b) < -edge->slack)
        return;
    if (node < o->leaves) {
        find_touches(o, edge, 2 * node, touches);
        find_touches(o, edge, 2 * node + 1, touches);
        return;
    }
    const dv3 *vertices = o->mesh->vertices.items;
    dv3 from = vertices[o->corners[edge->tip].vertex];
    dv3 span = dv3_sub(vertices[o->corners[(edge->tip + 1) % o->count].vertex], from);
    double length = dv3_length(span);
    double margin = MARGIN / o->scale;
    uint32_t start = (node - o->leaves) * CORNERS_PER_LEAF;
    for (uint32_t i = start; i < start + CORNERS_PER_LEAF && i < o->count; i++) {
        dv3 offset = dv3_sub(vertices[o->corners[i].vertex], from);
        double along = dv3_dot(offset, span) / length;
        if (along > margin && along < length - margin && dv3_length(dv3_cross(offset, span)) < margin * length)
            array_push(touches, (touch){.along = along, .vertex = o->corners[i].vertex});
    }
}

static int compare_touches(const void *first, const void *second) {
    const touch *a = first;
    const touch *b = second;
    if (a->along != b->along) return a->along < b->along ? -1 : 1;
    return (a->vertex > b->vertex) - (a->vertex < b->vertex);
}

// The face with its edges split at the corners that touch them, so that it touches itself only corner to corner.
static tum_indices split_touched_edges(outline *o) {
    tum_indices face = {0};
    touch_list touches = {0};
    for (uint32_t i = 0; i < o->count; i++) {
        array_push(&face, o->corners[i].vertex);
        ear edge = make_ear(i, o->corners[i].at, o->corners[i].at, o->corners[(i + 1) % o->count].at, MARGIN);
        touches.count = 0;
        // An outline that runs to and fro along one line would grow with the square of its corners.
        if (face.count < MAX_GROWTH * o->count && o->work_left >= 0) find_touches(o, &edge, 1, &touches);
        if (touches.count) qsort(touches.items, touches.count, sizeof *touches.items, compare_touches);
        for (uint32_t k = 0; k < touches.count; k++) array_push(&face, touches.items[k].vertex);
    }
    array_free(&touches);
    return face;
}

static outline outline_of(tum_model_mesh *mesh, const uint32_t *face, uint32_t count, dv3 normal) {
    outline o = {.mesh = mesh, .corners = tum_alloc(count, sizeof(corner)), .count = count, .live = count};
    o.work_left = (int64_t)WORK_PER_CORNER * count;
    project(&o, face, normal);
    build_boxes(&o);
    return o;
}

static void free_outline(outline *o) {
    free(o->corners);
    free(o->boxes);
    array_free(&o->queue);
}

bool tum_triangulate(tum_model_mesh *mesh, const uint32_t *face, uint32_t count) {
    if (count == 3) {
        for (int k = 0; k < 3; k++) array_push(&mesh->corners, face[k]);
        return true;
    }
    dv3 normal = mean_normal(mesh->vertices.items, face, count);
    double length = dv3_length(normal);
    // With no area, or a size that no shape may have, any triangles will do: cooking drops or refuses them.
    if (!isnormal(length)) {
        for (uint32_t i = 1; i + 1 < count; i++) tum_add_triangle(mesh, face[0], face[i], face[i + 1]);
        return true;
    }
    normal = dv3_scale(normal, 1 / length);
    uint32_t corners_before = mesh->corners.count;
    outline o = outline_of(mesh, face, count, normal);
    bool has_inside = clip_all_ears(&o);
    if (!has_inside) {
        // The outline touches or crosses itself. Splitting its edges is kept for this case, since the faces beside it
        // share them.
        mesh->corners.count = corners_before;
        tum_indices split = split_touched_edges(&o);
        int64_t work_left = o.work_left;
        free_outline(&o);
        o = outline_of(mesh, split.items, split.count, normal);
        o.work_left = work_left;
        has_inside = clip_with_force(&o);
        array_free(&split);
    }
    free_outline(&o);
    return has_inside;
}
