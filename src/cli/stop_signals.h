/* The signals at which training finishes its step, saves and ends. */
#pragma once

#include <signal.h>
#include <stdatomic.h>

sigset_t stop_signals(void);

/* From now on, they only leave their number in the result. The first to come is kept. */
const atomic_int *stop_signals_catch(void);
