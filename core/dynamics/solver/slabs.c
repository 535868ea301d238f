// Solves the islands that are cut into slabs, with no barriers. A slab may take its next pass as soon as its two
// neighbours allow: an even slab when they have had the pass before, and an odd one when they have had this one.
// Any order that keeps to that gives the same bits.
//
// Each thread runs a wave along its share of the slabs, taking those just behind the front through several passes
// while they are still in its cache: time skewing (Wonnacott, 2000).
#include "core/dynamics/solver/passes.h"

enum {
    WAVE_PASSES = 4,    // the front and the slabs that trail it then about fill a core's own cache
    FINISHED = 1 << 20, // in place of a count of stages
    BUSY = 1 << 30,     // beside one
};

typedef struct {
    _Alignas(64) atomic_uint stages; // that it has been through: loading, and then its passes
    atomic_uint needs, unready;      // a stray part's are its island's; `unready` counts those yet to find their needs
    const tum_part *part;
    tum_workspace space;
} slab;

typedef struct {
    tum_sim *sim;
    slab *slabs; // an island's stray part, its slabs, and so on
    tum_record *records;
    int32_t count;
    _Alignas(64) atomic_uint unfinished;
} flow;

static slab *leader_of(slab *s) { return s - s->part->place; }
static uint32_t stages_of(slab *s) { return atomic_load_explicit(&s->stages, memory_order_acquire) % BUSY; }

static bool may_take(slab *s, uint32_t stage) {
    if (stage == 0) return true;
    const tum_part *part = s->part;
    slab *leader = leader_of(s);
    if (stage > 1 + part->effort.substeps && atomic_load(&leader->unready)) return false;
    if (part->role == TUM_STRAY_PART) {
        for (uint32_t place = 1; place <= part->slab_count; place++)
            if (stages_of(s + place) < stage) return false;
        return true;
    }
    uint32_t wanted = stage + (part->role == TUM_ODD_SLAB);
    return stages_of(leader) > stage && (part->place == 1 || stages_of(s - 1) >= wanted) &&
           (part->place == part->slab_count || stages_of(s + 1) >= wanted);
}

static void load(const flow *all, slab *s, uint32_t worker) {
    tum_solver *solver = all->sim->solver;
    tum_bundle_part(&solver->plan, s->part, all->records + (s->part->first_node - all->slabs->part->first_node),
                    &solver->of_workers.items[worker], &solver->arena, &s->space);
    tum_load_part(all->sim, s->part, &s->space);
}

// Returns whether that was its last.
static bool take_pass(tum_sim *sim, slab *s, uint32_t number) {
    const tum_part *part = s->part;
    slab *leader = leader_of(s);
    tum_pass pass = tum_pass_at(part, atomic_load(&leader->needs), number);
    uint32_t needs = tum_solve_links(sim, &s->space, pass);
    if (number == 0) {
        atomic_fetch_or(&leader->needs, needs);
        atomic_fetch_sub(&leader->unready, 1);
    }
    // An odd slab is the last to touch its own bodies and the next slab's. No odd slab touches the first.
    if (part->role == TUM_ODD_SLAB || part->place == 1) tum_move_members(sim, part, &s->space, pass);
    if (part->role == TUM_ODD_SLAB && part->place < part->slab_count)
        tum_move_members(sim, s[1].part, &s[1].space, pass);
    return pass.kind == TUM_RELAX && pass.last;
}

static bool try_stage(flow *all, slab *s, uint32_t limit, uint32_t worker) {
    uint32_t stage = atomic_load_explicit(&s->stages, memory_order_relaxed);
    if (stage >= u32_min(limit, FINISHED) || !may_take(s, stage) ||
        !atomic_compare_exchange_strong(&s->stages, &stage, stage | BUSY))
        return false;
    bool finished = false;
    if (stage == 0)
        load(all, s, worker);
    else
        finished = take_pass(all->sim, s, stage - 1);
    atomic_store_explicit(&s->stages, finished ? FINISHED : stage + 1, memory_order_release);
    if (finished) atomic_fetch_sub(&all->unfinished, 1);
    return true;
}

// Takes slabs up to `limit` stages. It takes one beyond its last, to close the gap to a neighbour.
static bool run_wave(flow *all, const tum_seat *seat, int32_t first, int32_t end, bool forwards, uint32_t limit) {
    int32_t depth = 2 * WAVE_PASSES + 1;
    bool worked = false;
    for (int32_t front = 0; front < end - first + depth && !tum_is_called_away(seat); front++) {
        for (int32_t along = (int32_t)u32_min((uint32_t)front, (uint32_t)(end - first));
             along >= 0 && along >= front - depth; along--) {
            int32_t index = forwards ? first + along : end - 1 - along;
            if (index >= 0 && index < all->count) worked |= try_stage(all, &all->slabs[index], limit, seat->worker);
        }
    }
    return worked;
}

static void work(void *context, const tum_seat *seat) {
    flow *all = context;
    int32_t first = all->count * (int64_t)seat->number / seat->count,
            end = all->count * (int64_t)(seat->number + 1) / seat->count;
    // Neighbours run opposite ways, and each turns back where its data is still warm.
    bool forwards = seat->number % 2 == 0;
    for (uint32_t limit = 0, idle = 0; atomic_load(&all->unfinished) && !tum_is_called_away(seat);
         forwards = !forwards) {
        limit = u32_min(limit + WAVE_PASSES, FINISHED);
        if (run_wave(all, seat, first, end, forwards, limit) || run_wave(all, seat, 0, all->count, forwards, limit))
            idle = 0;
        else
            tum_relax(idle++);
    }
}

void tum_solve_slabs(tum_sim *sim) {
    tum_solver *solver = sim->solver;
    const tum_part *parts = solver->plan.parts.items + solver->plan.whole_count;
    uint32_t count = solver->plan.parts.count - solver->plan.whole_count, unfinished = 0;
    flow all = {.sim = sim,
                .count = (int32_t)count,
                .slabs = arena_take_array(&solver->arena, slab, count),
                .records = arena_take_array(&solver->arena, tum_record, solver->plan.nodes.count - parts->first_node)};
    for (uint32_t i = 0; i < count; i++) {
        bool empty = parts[i].role == TUM_STRAY_PART && !parts[i].link_count;
        all.slabs[i].part = &parts[i];
        atomic_init(&all.slabs[i].stages, empty ? FINISHED : 0);
        atomic_init(&all.slabs[i].needs, 0);
        atomic_init(&all.slabs[i].unready, parts[i].slab_count + !empty);
        unfinished += !empty;
    }
    atomic_init(&all.unfinished, unfinished);
    tum_share_task(sim->pool, work, &all);
}
