/* What this process may use of the machine. */
#pragma once

#include "base/common.h"

/* The memory that this process can still fill, within the limits of its container and its shell. */
size_t host_free_bytes(void);

/* The second-level cache of one core, or a usual size where the system does not say. */
size_t host_cache_bytes(void);

/* The CPUs that it may run on, or fewer if its container has a quota of time. */
int host_usable_cpus(void);

/* The CPUs' worth of time, rounded up, that the control groups listed in the file `membership`
 * allow, given where they are mounted. INT_MAX if they set no limit. */
int host_cpu_quota(const char *membership, const char *mount);
