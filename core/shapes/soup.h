// A solid as a bare list of triangles that closes round it, to be cut by planes. A point counts as many times as the
// triangles wind round it, so solids are added by joining their lists, and subtracted by first turning one inside out.
#pragma once
#include "core/base/memory.h"
#include "core/shapes/doubles.h"
#include "core/shapes/shape.h"

// Three corners for each triangle, anticlockwise from outside.
typedef TUM_ARRAY(v3) tum_soup;

typedef struct {
    double volume;
    dv3 center;
} tum_volume;

tum_volume tum_soup_volume(const v3 *corners, uint32_t count);
void tum_soup_add(tum_soup *soup, const v3 *corners, uint32_t count, bool inside_out);

enum { TUM_REGION_PLANES = 48 };

// A convex part of space, by the planes that matter within some sphere about the origin. With none it is all of that.
typedef struct {
    uint32_t count;
    tum_plane planes[TUM_REGION_PLANES];
} tum_region;

// Of a convex shape or a plane, at this pose, within `radius` of the origin. Returns false if none of it is. A curved
// surface is taken as a few tangent planes, one of them at the point nearest to the origin.
bool tum_region_of(const tum_shape *shape, dv3 position, quat rotation, float radius, tum_region *region);

// Zero is an empty one.
typedef struct {
    tum_soup buffers[2];
    const v3 *corners;              // the result: in a buffer, or else the list that was given
    uint32_t count;                 // of corners
    float areas[TUM_REGION_PLANES]; // of the section that each plane made, before those after it
} tum_soup_clipper;

// Finds the part of a solid that is inside a region.
void tum_clip_soup(tum_soup_clipper *clipper, const v3 *corners, uint32_t count, const tum_region *region);
void tum_soup_clipper_free(tum_soup_clipper *clipper);
