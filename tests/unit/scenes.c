#include "scenes.h"

#include "bpf/sched/runs.h"
#include "profile/track.h"
#include "tests/support/random.h"

#define THRESHOLD_US 10000
#define PERIOD_US 10140
#define WINDOW_US (PROFILE_WINDOW_NS / NS_PER_US)

/* One thread's life from the start, of which one window is kept. */
struct playing {
    struct profile *profile;
    int64_t from_us, until_us, now_us;
    struct sample blank;
    struct thread_counters counters;
    struct thread_run run;
    uint64_t seed, short_waits_us[2]; /* blocked, and runnable */
};

static int64_t moment_ns(int64_t us) {
    return PROFILE_START_NS + us * NS_PER_US;
}

static void play_run(struct playing *playing, const struct step *step, int64_t start_us) {
    for (int64_t us = roundup(start_us, PERIOD_US); us < playing->now_us; us += PERIOD_US) {
        struct sample sample = playing->blank;
        sample.run = run_note_sample(&playing->run, PERIOD_US * NS_PER_US, us * NS_PER_US);
        if (us < playing->from_us || us >= playing->until_us)
            continue;
        sample.stack = add_stack(playing->profile, step->stack);
        sample.total = PERIOD_US;
        sample.count = 1;
        sample.longest_start_ns = moment_ns(us);
        profile_add_sample(playing->profile, &sample);
    }
}

static void play_wait(struct playing *playing, const struct step *step, int64_t start_us,
                      int64_t kept_us) {
    struct profile *profile = playing->profile;
    struct sample sample = playing->blank;
    sample.unfinished = playing->now_us > playing->until_us;
    sample.longest_us = MIN(playing->now_us, playing->until_us) - start_us;
    sample.total = step->weight_ms ? step->weight_ms * 1000 : (uint64_t)kept_us;
    if (sample.longest_us < THRESHOLD_US && !step->weight_ms) {
        uint64_t *line_us = &playing->short_waits_us[reason_is_runnable(step->reason)];
        *line_us += sample.longest_us;
        if (*line_us < THRESHOLD_US || sample.unfinished)
            return;
        *line_us -= sample.total = THRESHOLD_US;
    }
    sample.kind = KIND_OFFCPU;
    sample.reason = step->reason;
    sample.stack = add_stack(profile, step->stack);
    struct label_set labels = {.syscall = profile_add_string(profile, step->syscall ?: "")};
    sample.labels = profile_add_labels(profile, &labels);
    sample.longest_start_ns = moment_ns(start_us);
    if (!sample.unfinished) {
        sample.waker = add_thread(profile, step->waker);
        sample.count = MAX(sample.total / sample.longest_us, 1);
        sample.records = 1;
    }
    profile_add_sample(profile, &sample);
}

static void play_step(struct playing *playing, const struct step *step, int64_t length_us) {
    int64_t start_us = playing->now_us;
    playing->now_us += length_us;
    bool sleeps = step->reason && !reason_is_runnable(step->reason);
    if (sleeps)
        run_note_sleep(&playing->run, length_us * NS_PER_US, step->reason == REASON_POLL);
    if (!step->reason)
        play_run(playing, step, start_us);
    struct span part_us = {MAX(start_us, playing->from_us),
                           MIN(playing->now_us, playing->until_us)};
    int64_t kept_us = span_length_ns(part_us);
    if (kept_us <= 0)
        return;
    uint64_t *values = playing->counters.values;
    values[sleeps         ? THREAD_BLOCKED_US
           : step->reason ? THREAD_RUNNABLE_US
                          : THREAD_USER_US] += kept_us;
    if (!step->reason)
        return;
    values[sleeps ? THREAD_VOLUNTARY_SWITCHES : THREAD_INVOLUNTARY_SWITCHES] +=
        start_us >= playing->from_us;
    play_wait(playing, step, start_us, kept_us);
}

static void play_usual(struct playing *playing, const struct actor *actor, int64_t until_us) {
    for (size_t i = 0; playing->now_us < until_us; i = (i + 1) % STEPS_MAX) {
        uint64_t mean_us = (uint64_t)(actor->usual[i].ms * 1000);
        if (!mean_us)
            continue;
        int64_t length_us = (int64_t)(mean_us / 2 + random_below(&playing->seed, mean_us));
        play_step(playing, &actor->usual[i], MIN(length_us, until_us - playing->now_us));
    }
}

static void play_thread(struct playing playing, const struct actor *actor, uint32_t copy) {
    struct who who = actor->who;
    who.tid = (who.tid ?: who.pid) + copy;
    playing.seed += who.tid;
    playing.blank = (struct sample){
        .thread = add_thread(playing.profile, who), .timed = true, .cpu = actor->cpu};
    playing.counters.thread = playing.blank.thread;
    play_usual(&playing, actor, actor->at_ms * 1000);
    for (unsigned time = 0; time < MAX(actor->times, 1); time++)
        for (const struct step *step = actor->once; step < actor->once + STEPS_MAX; step++)
            if (step->ms > 0)
                play_step(&playing, step, (int64_t)(step->ms * 1000));
    play_usual(&playing, actor, playing.until_us + WINDOW_US);
    profile_add_counters(playing.profile, &playing.counters);
}

static struct profile *record(const struct scene *scene, int64_t from_us, int64_t until_us) {
    struct profile *profile = profile_new();
    struct span span = {moment_ns(from_us), moment_ns(until_us)};
    profile_add_span(profile, &span);
    VECTOR_PUSH(&profile->windows, (struct window){.start_ns = span.start_ns,
                                                   .end_ns = span.end_ns,
                                                   .cpus = PROFILE_CPUS,
                                                   .has_times = true});
    for (size_t i = 0; i < scene->actor_count; i++)
        for (uint32_t copy = 0; copy < MAX(scene->actors[i].copies, 1); copy++)
            play_thread((struct playing){profile, from_us, until_us, .seed = scene->seed << 32},
                        &scene->actors[i], copy);
    return profile;
}

static void note(struct scene *scene, const struct profile *profile, const struct sample *sample) {
    struct noted noted = {sample_tid(profile, sample),
                          sample_labels(profile, sample)->role,
                          sample->reason,
                          sample->unfinished,
                          (sample->longest_start_ns - PROFILE_START_NS) / NS_PER_MS,
                          (int64_t)sample->longest_us / 1000,
                          (int64_t)sample->total / 1000};
    if (noted.role == ROLE_EVIDENCE || noted.role == ROLE_RIVAL) {
        VECTOR_PUSH(&scene->others, noted);
        return;
    }
    VECTOR_RETAIN(each, &scene->stalls, each->tid != noted.tid || each->start_ms != noted.start_ms);
    VECTOR_PUSH(&scene->stalls, noted);
}

void scene_play(struct scene *scene) {
    AUTO(stall_finder) *finder = stall_finder_new();
    for (int64_t from_us = 0; from_us < scene->windows * WINDOW_US; from_us += WINDOW_US) {
        if (scene->with_snapshots) {
            AUTO(profile) *snapshot = record(scene, from_us, from_us + WINDOW_US / 2);
            stall_finder_search(finder, snapshot, WINDOW_LAST);
        }
        AUTO(profile) *profile = record(scene, from_us, from_us + WINDOW_US);
        stall_finder_search(finder, profile, WINDOW_NEXT);
        scene->dropped += profile->windows.items->stalls_dropped;
        VECTOR_FOREACH(sample, &profile->samples)
            if (sample->kind == PART_OF_STALLS)
                note(scene, profile, sample);
    }
}

void scene_clear(struct scene *scene) {
    VECTOR_FREE(&scene->stalls);
    VECTOR_FREE(&scene->others);
}
