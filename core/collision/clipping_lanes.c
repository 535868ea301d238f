// The method of clipping.c, for faces of up to four corners. Here x, y and z are u, v and h of the contact frame.
#include "core/collision/hull_faces.h"
#include "core/collision/subshape_bundle.h"

enum { CORNERS = 4 };

typedef struct {
    w3 corners[CORNERS]; // those past `count` repeat the first
    w3 normal;
    wf offset;
    wf count;
    wf alignment; // the cosine between its normal and the contact's, unsigned; 0 for an edge or a point
} polygon;

// ---- Supporting faces

// For a sphere or a capsule, its core.
LANE_INLINE void box_face(const tum_subshape_bundle *s, w3 direction, polygon *face) {
    w3 axis = greatest_axis(w3_abs(direction));
    face->normal = with_signs_of(axis, direction);
    w3 n = face->normal;
    w3 middle = w3_mul(n, s->half);
    w3 along = w3_mul((w3){axis.z, axis.x, axis.y}, s->half);
    w3 across = w3_mul((w3){n.y, n.z, n.x}, s->half);
    w3 ahead = w3_add(middle, along);
    w3 behind = w3_sub(middle, along);
    face->offset = w3_dot(axis, s->half);
    face->corners[0] = w3_select(s->is_rounded, s->half, w3_add(ahead, across));
    face->corners[1] = w3_select(s->is_rounded, w3_neg(s->half), w3_add(behind, across));
    face->corners[2] = w3_select(s->is_rounded, s->half, w3_sub(behind, across));
    face->corners[3] = w3_select(s->is_rounded, s->half, w3_sub(ahead, across));
    face->count = wf_select(s->is_rounded, 1 + wf_keep(wf_positive(s->half.y), wf_splat(1)), wf_splat(CORNERS));
}

LANE_INLINE void hull_face(const tum_subshape_bundle *s, const w3 *direction, const wmask *vertex, uint32_t lanes,
                           polygon *face) {
    static const float UNUSED[4];
    void *planes[LANES], *corners[CORNERS][LANES];
    UNROLLED for (uint32_t lane = 0; lane < LANES; lane++) {
        planes[lane] = (void *)UNUSED;
        UNROLLED for (int k = 0; k < CORNERS; k++) corners[k][lane] = (void *)UNUSED;
    }
    wf count = WF_ZERO;
    FOR_EACH_LANE(lane, lanes) {
        const tum_convex *hull = s->hulls[lane];
        uint32_t best = tum_supporting_face(hull, vec_in_lane(direction, lane), (uint32_t)(*vertex)[lane]);
        tum_face range = hull->faces[best];
        planes[lane] = (void *)&hull->planes[best];
        count[lane] = range.count;
        UNROLLED for (uint32_t k = 0; k < CORNERS; k++) {
            uint32_t corner = k < 3 ? k : 3u * (range.count > 3);
            corners[k][lane] = (void *)&hull->vertices[hull->corners[range.first + corner]];
        }
    }

    wf4 plane = wf_gather(planes, 0);
    face->normal = w3_select(s->is_hull, w3_of(plane), face->normal);
    face->offset = wf_select(s->is_hull, plane.w, face->offset);
    face->count = wf_select(s->is_hull, count, face->count);
    for (int k = 0; k < CORNERS; k++)
        face->corners[k] = w3_select(s->is_hull, w3_of(wf_gather(corners[k], 0)), face->corners[k]);
}

// `side` is 1 where the subshape faces along the normal, and -1 where against.
static void supporting_face(const tum_subshape_bundle *s, const wm3 *frame, float side, const wmask *vertex,
                            uint32_t lanes, polygon *face) {
    wm3 local_frame = {wm3_apply_transposed(s->at.axes, frame->x), wm3_apply_transposed(s->at.axes, frame->y),
                       wm3_apply_transposed(s->at.axes, frame->z)};
    w3 direction = w3_times(local_frame.z, side);
    box_face(s, direction, face);
    if (lanes & s->hull_lanes) hull_face(s, &direction, vertex, lanes & s->hull_lanes, face);

    w3 origin = wm3_apply_transposed(*frame, s->at.position);
    origin.z += side * s->radius;
    for (int k = 0; k < CORNERS; k++)
        face->corners[k] = w3_add(origin, wm3_apply_transposed(local_frame, face->corners[k]));
    face->normal = wm3_apply_transposed(local_frame, face->normal);
    face->offset += w3_dot(face->normal, origin);
    face->alignment = wf_keep(~s->is_rounded, wf_abs(face->normal.z));
}

// Exchanges the two in some lanes.
static void swap_faces(const wmask *when, polygon *first, polygon *second) {
    wf_in_place *p = (wf_in_place *)first;
    wf_in_place *q = (wf_in_place *)second;
    for (size_t i = 0; i < sizeof(polygon) / sizeof(wf); i++) {
        wf kept = p[i];
        p[i] = wf_select(*when, q[i], kept);
        q[i] = wf_select(*when, kept, q[i]);
    }
}

// ---- Clipping

LANE_INLINE wmask has_corner(const polygon *face, int k) { return wf_less(wf_splat((float)k), face->count); }

// The inward normal of the side from corner k, in x and y. It is as long as that side.
LANE_INLINE w3 inward_normal(const polygon *face, int k) {
    w3 side = w3_sub(face->corners[(k + 1) % CORNERS], face->corners[k]);
    wmask winding = (wmask)face->normal.z;
    return (w3){wf_flip_sign(-side.y, winding), wf_flip_sign(side.x, winding), WF_ZERO};
}

LANE_INLINE wf distance_inside(w3 point, w3 corner, w3 inwards) {
    return (point.x - corner.x) * inwards.x + (point.y - corner.y) * inwards.y;
}

// Sets a point of one subshape, with its projection along z on the other's `face`. `per_slope` is 1 / normal.z.
LANE_INLINE void set_projected(const wm3 *frame, const polygon *face, wf per_slope, w3 point, wmask is_kept,
                               tum_patch_bundle *patch, int index) {
    wf on_face = (face->offset - face->normal.x * point.x - face->normal.y * point.y) * per_slope;
    patch->points[index].position = wm3_apply(*frame, (w3){point.x, point.y, (point.z + on_face) * 0.5f});
    patch->points[index].separation = wf_flip_sign(point.z - on_face, (wmask)per_slope);
    patch->points[index].is_kept = is_kept;
}

// Gives the first eight points. Returns the lanes in which something was cut.
LANE_INLINE wmask clip_edges(const wm3 *frame, const polygon *incident, const polygon *reference, wf slop, wmask when,
                             tum_patch_bundle *patch) {
    wf inside[CORNERS][CORNERS]; // by incident corner and reference side
    for (int j = 0; j < CORNERS; j++) {
        w3 inwards = inward_normal(reference, j);
        wf tolerance = 0.25f * slop * (wf_abs(inwards.x) + wf_abs(inwards.y));
        UNROLLED for (int i = 0; i < CORNERS; i++) {
            inside[i][j] = distance_inside(incident->corners[i], reference->corners[j], inwards) + tolerance;
        }
    }

    wf per_slope = 1 / reference->normal.z;
    wmask is_cut = {0};
    for (int i = 0; i < CORNERS; i++) {
        int next = (i + 1) % CORNERS;
        wf start_cut = WF_ZERO;
        wf end_cut = WF_ZERO;
        wmask outside = {0};
        UNROLLED for (int j = 0; j < CORNERS; j++) {
            wmask starts_out = wf_less(inside[i][j], WF_ZERO);
            wmask ends_out = wf_less(inside[next][j], WF_ZERO);
            wf crossing = inside[i][j] / (inside[i][j] - inside[next][j]);
            outside |= starts_out & ends_out;
            start_cut = wf_max(start_cut, wf_keep(starts_out, crossing));
            end_cut = wf_max(end_cut, wf_keep(ends_out, 1 - crossing));
        }

        wmask is_edge = when & has_corner(incident, i);
        wmask is_kept = is_edge & ~outside & wf_at_most(start_cut + end_cut, wf_splat(1));
        wmask is_shortened = is_kept & wf_positive(end_cut);
        is_cut |= (is_edge & ~is_kept) | is_shortened;
        w3 from = incident->corners[i];
        w3 edge = w3_sub(incident->corners[next], from);
        set_projected(frame, reference, per_slope, w3_add_scaled(from, edge, start_cut), is_kept, patch, i);
        set_projected(frame, reference, per_slope, w3_add_scaled(from, edge, 1 - end_cut),
                      is_shortened & has_corner(incident, 2), patch, CORNERS + i);
    }
    return is_cut;
}

// Gives the last four.
LANE_INLINE void add_reference_corners(const wm3 *frame, const polygon *reference, const polygon *incident, wmask when,
                                       tum_patch_bundle *patch) {
    wmask is_inside[CORNERS];
    UNROLLED for (int i = 0; i < CORNERS; i++) is_inside[i] = when & has_corner(reference, i);
    for (int j = 0; j < CORNERS; j++) {
        w3 inwards = inward_normal(incident, j);
        wmask is_missing = ~has_corner(incident, j);
        UNROLLED for (int i = 0; i < CORNERS; i++) {
            is_inside[i] &=
                is_missing | wf_positive(distance_inside(reference->corners[i], incident->corners[j], inwards));
        }
    }
    wf per_slope = 1 / incident->normal.z;
    for (int i = 0; i < CORNERS; i++)
        set_projected(frame, incident, per_slope, reference->corners[i], is_inside[i], patch, 2 * CORNERS + i);
}

// As clip_parallel_sides tells.
LANE_INLINE wmask lie_side_by_side(const polygon *a, const polygon *b) {
    w3 u = w3_sub(a->corners[1], a->corners[0]);
    w3 v = w3_sub(b->corners[1], b->corners[0]);
    return wf_less(wf_abs(u.x * v.y - u.y * v.x), TUM_PARALLEL_SLOPE * wf_abs(u.x * v.x + u.y * v.y));
}

uint32_t TUM_LANES(tum_clip_face_bundle)(const tum_subshape_bundle *a, const tum_subshape_bundle *b,
                                         const tum_closest_bundle *closest, const wf *slop, uint32_t lanes,
                                         tum_patch_bundle *patch) {
    w3 across = w3_perpendicular(closest->normal);
    wm3 frame = {across, w3_cross(closest->normal, across), closest->normal};
    polygon incident, reference;
    supporting_face(a, &frame, -1, &closest->vertex_a, lanes, &incident);
    supporting_face(b, &frame, 1, &closest->vertex_b, lanes, &reference);
    wmask is_unsupported = has_corner(&incident, CORNERS) | has_corner(&reference, CORNERS) |
                           (a->is_rounded & b->is_rounded & lie_side_by_side(&incident, &reference));

    // A near tie goes to b, so that the choice doesn't flicker.
    wmask a_is_reference = wf_less(reference.alignment + 1e-5f, incident.alignment);
    swap_faces(&a_is_reference, &incident, &reference);

    wf least = wf_splat(TUM_MIN_ALIGNMENT);
    wmask is_clipped = wmask_from_bits(lanes) & wf_less(least, reference.alignment);
    wmask is_cut = clip_edges(&frame, &incident, &reference, *slop, is_clipped, patch);
    add_reference_corners(&frame, &reference, &incident, is_cut & wf_less(least, incident.alignment), patch);
    patch->count = TUM_CLIPPED_POINTS;
    return lanes & wmask_bits(is_unsupported);
}
