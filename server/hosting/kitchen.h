// Threads for slow work, apart from the pool so that no tick waits for it. They run at low priority, start when
// there is work, and end when there is none.
#pragma once
#include "core/base/pool.h"
#include "server/commands/memory_budget.h"

typedef struct tum_kitchen tum_kitchen;

tum_kitchen *tum_kitchen_create(tum_memory_budget *memory);
// Waits for its jobs.
void tum_kitchen_destroy(tum_kitchen *kitchen);
// Jobs that are not `trusted` share a few threads of their own, so they can't hold up those that are.
void tum_kitchen_post(tum_kitchen *kitchen, tum_job *job, bool trusted);
