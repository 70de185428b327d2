/* What this process may use of the machine. */
#pragma once

#include "base/common.h"

/* The memory that this process can still fill, within the limits of its job and its shell. */
size_t host_free_bytes(void);

enum { HUGE_PAGE = 2 << 20 };

/* Asks for huge pages in memory that has not been touched yet. They are quicker to get and to use.
 */
void host_prefer_huge_pages(void *memory, size_t bytes);

/* The second-level cache of one core, or a usual size where the system does not say. */
size_t host_cache_bytes(void);

/* The CPUs that it may run on, or fewer if its container has a quota of time. */
int host_usable_cpus(void);

/* The CPUs' worth of time, rounded up, that the control groups listed in the file `membership`
 * allow, given where they are mounted. INT_MAX if they set no limit. */
int host_cpu_quota(const char *membership, const char *mount);

/* Likewise the bytes that they have left, or SIZE_MAX. */
size_t host_memory_quota(const char *membership, const char *mount);
