// Events for the pairs that ask for them: contacts that are reported, and sensors.
#pragma once
#include "core/contacts/narrow_phase.h"

// After the bodies have moved: adds the begins and ends to the pair store's events.
void tum_report_touches(tum_narrow_phase *narrow);
