#include "core/cooking/displacement.h"

#include <stdatomic.h>

#include "core/cooking/internal.h"
#include "core/cooking/solid_mesh.h"

enum {
    FINEST_SEGMENTS = 24, // round a sphere, capsule or cylinder; a multiple of 4
    FEW_PIECES = 16,      // a compound of more has coarser round ones
    MANY_PIECES = 1024,
    MOST_CORNERS = 3 << 20,  // a compound's; any pieces after that stand as their bounding boxes
    MOST_CUT_CORNERS = 6000, // a piece that has grown to more has no further overlaps cut out
    MOST_CUTTERS = 16,       // that are tried on one piece
};

// ---- Simple shapes, each about its centre of mass

static void add_polyhedron(const tum_convex *convex, dv3 center, tum_soup *soup) {
    for (const tum_face *face = convex->faces; face < convex->faces + convex->face_count; face++) {
        const uint16_t *corners = convex->corners + face->first;
        for (uint32_t k = 2; k < face->count; k++) {
            const uint16_t triangle[3] = {corners[0], corners[k - 1], corners[k]};
            for (int i = 0; i < 3; i++) array_push(soup, dv3_relative(dv3_from(convex->vertices[triangle[i]]), center));
        }
    }
}

// A circle about the y axis.
typedef struct {
    double radius, y;
} ring;

// The polygons are widened to the circles' areas.
static void add_band(ring low, ring high, uint32_t segments, tum_soup *soup) {
    double step = 2 * TUM_PI_DOUBLE / segments;
    double sine, cosine;
    tum_sincos(step, &sine, &cosine);
    double widening = sqrt(step / sine);
    v3 last_low = v3_splat(0);
    v3 last_high = v3_splat(0);
    for (uint32_t k = 0; k <= segments; k++) {
        tum_sincos(step * (k % segments), &sine, &cosine);
        v3 on_low = v3_from((dv3){low.radius * widening * cosine, low.y, low.radius * widening * sine});
        v3 on_high = v3_from((dv3){high.radius * widening * cosine, high.y, high.radius * widening * sine});
        if (k && low.radius > 0) tum_soup_add(soup, (v3[]){last_low, last_high, on_low}, 3, false);
        if (k && high.radius > 0) tum_soup_add(soup, (v3[]){on_low, last_high, on_high}, 3, false);
        last_low = on_low;
        last_high = on_high;
    }
}

// A ball cut into bands of equal angle a has cos(a / 2)^2 of its volume, so the caps' rings are widened to make that
// up.
static void add_round(const tum_shape *shape, uint32_t segments, tum_soup *soup) {
    ring profile[FINEST_SEGMENTS / 4 + 2] = {{.y = shape->half_height}}; // of its upper half, from the pole
    uint32_t count = 1;
    if (shape->type != TUM_CYLINDER) {
        uint32_t bands = segments / 4;
        double angle = TUM_PI_DOUBLE / 2 / bands;
        double sine, cosine, narrowing;
        tum_sincos(angle / 2, &sine, &narrowing);
        for (count = 0; count <= bands; count++) {
            tum_sincos(angle * count, &sine, &cosine);
            profile[count] = (ring){shape->radius * sine / narrowing,
                                    shape->half_height + (count < bands ? shape->radius * cosine : 0)};
        }
    }
    if (shape->half_height > 0) profile[count++] = (ring){shape->radius, shape->half_height};
    for (uint32_t i = 1; i < count; i++) {
        add_band(profile[i], profile[i - 1], segments, soup);
        add_band((ring){profile[i - 1].radius, -profile[i - 1].y}, (ring){profile[i].radius, -profile[i].y}, segments,
                 soup);
    }
    if (shape->half_height > 0)
        add_band((ring){shape->radius, -shape->half_height}, profile[count - 1], segments, soup);
}

// Returns the volume of its cavities.
static double add_mesh(const tum_shape *shape, tum_soup *soup) {
    tum_solid_mesh solid = tum_solid_mesh_from_definition(&shape->source->def);
    dv3 center = dv3_sub(shape->mass.center, solid.origin);
    for (uint32_t corner = 0; corner < 3 * solid.facets.count; corner++)
        if (solid.shells.items[solid.facets.items[corner / 3].shell].sign > 0)
            array_push(soup, dv3_relative(tum_welded_point(&solid.mesh, corner), center));
    double hollow = 0;
    for (uint32_t i = 0; i < solid.shells.count; i++)
        if (solid.shells.items[i].sign < 0) hollow += solid.shells.items[i].moments.volume;
    tum_solid_mesh_free(&solid);
    return hollow;
}

// NOLINTBEGIN(misc-no-recursion): an original is not scaled, and a piece is never a compound
static double add_scaled_mesh(const tum_shape *shape, tum_soup *soup) {
    const tum_shape *original = shape->source->original;
    const tum_displacement *from = tum_shape_displacement(original);
    double growth = dm3_determinant(shape->source->map);
    tum_soup_add(soup, from->corners, from->count, growth < 0);
    for (uint32_t i = 0; i < soup->count; i++)
        soup->items[i] = v3_from(dm3_apply(shape->source->map, dv3_from(soup->items[i])));
    return (from->volume - original->mass.volume) * fabs(growth);
}

// ---- Compounds

// Takes out of a piece's soup, which is in that piece's frame and about its centre, the convex pieces that come before
// it. A mesh comes after them all.
static void cut_overlaps(const tum_pieces *pieces, const tum_piece *piece, tum_soup *soup, tum_soup_clipper *clipper) {
    quat back = quat_conjugate(piece->pose.rotation);
    tum_bvh_walk walk;
    tum_bvh_start(&walk, &pieces->bvh);
    uint32_t tried = 0;
    for (uint32_t i; tried++ < 4 * MOST_CUTTERS && tum_bvh_next_in_box(&walk, piece->bounds, &i);) {
        const tum_piece *other = &pieces->items[i];
        if (other->shape->type == TUM_MESH || (other >= piece && piece->shape->type != TUM_MESH)) continue;
        dv3 position = dv3_rotate(back, dv3_sub(dv3_from(other->pose.position), dv3_from(piece->pose.position)));
        tum_region region;
        if (soup->count > MOST_CUT_CORNERS ||
            !tum_region_of(other->shape, dv3_sub(position, piece->shape->mass.center),
                           quat_mul(back, other->pose.rotation), 1.5f * piece->shape->outer_radius, &region))
            continue;
        if (!region.count) soup->count = 0;
        tum_clip_soup(clipper, soup->items, soup->count, &region);
        if (tum_soup_volume(clipper->corners, clipper->count).volume > 1e-5 * piece->shape->mass.volume)
            tum_soup_add(soup, clipper->corners, clipper->count, true);
    }
}

static double add_piece(const tum_shape *shape, uint32_t segments, bool is_rough, tum_soup *soup) {
    if (is_rough) {
        tum_convex *box = tum_convex_box(v3_max(aabb_half(shape->bounds), v3_splat(1e-4f)));
        add_polyhedron(box, dv3_sub(shape->mass.center, dv3_from(aabb_center(shape->bounds))), soup);
        free(box);
    } else if (shape->convex) {
        add_polyhedron(shape->convex, shape->mass.center, soup);
    } else if (shape->type == TUM_MESH) {
        const tum_displacement *own = tum_shape_displacement(shape);
        tum_soup_add(soup, own->corners, own->count, false);
        return own->volume - shape->mass.volume;
    } else {
        add_round(shape, segments, soup);
    }
    return 0;
}

static double add_compound(const tum_shape *shape, tum_soup *soup) {
    const tum_pieces *pieces = shape->pieces;
    uint32_t segments = pieces->count <= FEW_PIECES ? FINEST_SEGMENTS : 8;
    if (pieces->count > MANY_PIECES) segments = 4;
    tum_soup part = {0};
    tum_soup_clipper clipper = {0};
    double hollow = 0;
    for (const tum_piece *piece = pieces->items; piece < pieces->items + pieces->count; piece++) {
        bool is_rough = soup->count > MOST_CORNERS;
        part.count = 0;
        hollow += add_piece(piece->shape, segments, is_rough, &part);
        if (!is_rough && pieces->count <= MANY_PIECES) cut_overlaps(pieces, piece, &part, &clipper);
        dv3 position = dv3_sub(dv3_from(piece->pose.position), shape->mass.center);
        for (uint32_t i = 0; i < part.count; i++) {
            dv3 local = dv3_offset(piece->shape->mass.center, part.items[i]);
            array_push(soup, v3_from(dv3_add(position, dv3_rotate(piece->pose.rotation, local))));
        }
    }
    array_free(&part);
    tum_soup_clipper_free(&clipper);
    return hollow;
}

// ---- Any shape

static tum_displacement *create(const tum_shape *shape) {
    tum_soup soup = {0};
    double hollow;
    if (shape->type == TUM_MESH)
        hollow = shape->source->original ? add_scaled_mesh(shape, &soup) : add_mesh(shape, &soup);
    else
        hollow = shape->pieces ? add_compound(shape, &soup) : add_piece(shape, FINEST_SEGMENTS, false, &soup);

    // Whatever the triangles miss, a solid that is right under displaces its own volume, at its own centre.
    tum_volume whole = tum_soup_volume(soup.items, soup.count);
    v3 center = hollow > 0 ? v3_splat(0) : v3_from(whole.center);
    tum_displacement *made = tum_alloc(1, sizeof *made + soup.count * sizeof(v3));
    made->volume = shape->mass.volume + hollow;
    made->weight = whole.volume > 0 ? made->volume / whole.volume : 0;
    made->count = soup.count;
    for (uint32_t i = 0; i < soup.count; i++) {
        made->corners[i] = v3_sub(soup.items[i], center);
        made->radius = f_max(made->radius, v3_length(made->corners[i]));
    }
    array_free(&soup);
    return made;
}

// Threads that come at once each make the same thing, and one of them is kept.
const tum_displacement *tum_shape_displacement(const tum_shape *shape) {
    tum_displacement *known = atomic_load_explicit(&shape->source->displaced, memory_order_acquire);
    if (known) return known;
    tum_displacement *made = create(shape);
    if (atomic_compare_exchange_strong(&shape->source->displaced, &known, made)) return made;
    free(made);
    return known;
}
// NOLINTEND(misc-no-recursion)
