// Volume integrals over a solid, from which its mass properties follow. They are linear, so solids can be added and
// subtracted in this form.
#pragma once
#include "core/shapes/doubles.h"
#include "core/shapes/shape.h"

// About an origin that the caller picks near the solid, or rounding would swamp the result.
typedef struct {
    double volume;
    dv3 first;        // of p
    double second[9]; // of p p^T
} tum_moments;

void tum_moments_add_point(tum_moments *moments, dv3 at, double volume);
// The tetrahedron from the origin to a triangle: positive if the triangle faces away.
void tum_moments_add_triangle(tum_moments *moments, dv3 a, dv3 b, dv3 c);
// A thin rod of cross-section `area`.
void tum_moments_add_rod(tum_moments *moments, dv3 from, dv3 to, double area);
// A solid turned by `rotation` about its own frame's origin, which is then put at `position`.
void tum_moments_add_solid(tum_moments *moments, const tum_mass *mass, dv3 position, quat rotation);
void tum_moments_add(tum_moments *moments, const tum_moments *more, double times);

// `origin` is where the moments' origin lies in the shape's frame. The volume must be positive.
tum_mass tum_moments_to_mass(const tum_moments *moments, dv3 origin);
// Of the solid that a linear map makes of this one.
tum_mass tum_mass_mapped(const tum_mass *mass, dm3 map);
