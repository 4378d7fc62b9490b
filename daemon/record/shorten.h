/* Lets a count's stacks into a window in the detail that their process's share allows. */
#pragma once

#include "naming/dictionary.h"
#include "record/shares.h"

enum site_use {
    SITE_OF_SAMPLE,
    SITE_OF_WAIT,    /* the waiter's or the waker's */
    SITE_OF_SLEEPER, /* a wait in progress, of which a thread has only one */
};

/* Over the share, the site is given a shorter stack, and at worst stands for the whole process. */
void site_admit(struct thread_stacks *site, enum site_use use, struct shares *shares,
                struct catalog *catalog);
