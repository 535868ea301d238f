// When a body may sleep. Waking spreads through contacts, so it is in core/contacts/activation.h.
#pragma once

#define TUM_SLEEP_AFTER_S 0.5f  // for which all of an island must have been still
#define TUM_SLEEP_M_PER_S 0.02f // slower than this, a supported body counts as still
