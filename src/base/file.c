#include "base/file.h"

#include "base/host.h"
#include "base/input_limits.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Pipes have no size, so the buffer doubles until the end is seen. */
static char *read_all(arena *a, FILE *file, const char *path, size_t expected, size_t *size,
                      error *err)
{
    char *data = NULL;
    *size = 0;
    for (size_t capacity = expected + 1;; capacity *= 2) {
        char *larger = arena_alloc(a, capacity, 1, err);
        if (!larger) return NULL;
        host_prefer_huge_pages(larger, capacity);
        if (data) memcpy(larger, data, *size);
        data = larger;
        *size += fread(data + *size, 1, capacity - *size, file);
        if (*size < capacity) return data;
        if (*size >= expected + LIMIT_STREAM_BYTES) break;
    }
    error_set(err, "%s: goes on for %zu MiB with no end\n  fix: give an ordinary file", path,
              *size >> 20);
    return NULL;
}

char *file_read(arena *a, const char *path, size_t *size, error *err)
{
    FILE *file = fopen(path, "rb");
    struct stat status;
    bool opened = file && fstat(fileno(file), &status) == 0;
    char *data = opened ? read_all(a, file, path, (size_t)status.st_size, size, err) : NULL;
    if (!opened || ferror(file)) {
        error_set(err, "%s: cannot be read: %s\n  fix: check the path and its permissions", path,
                  strerror(errno));
        data = NULL;
    }
    if (file) fclose(file);
    return data;
}

static bool fail_to_write(new_file *f, error *err)
{
    error_set(err, "%s: cannot be written: %s\n  fix: check the folder, its permissions and space",
              f->path, strerror(errno));
    file_abandon(f);
    return false;
}

bool file_begin(new_file *f, const char *path, error *err)
{
    struct stat status;
    *f = (new_file){.path = path};
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode)) {
        if (!realpath(path, f->target)) /* which keeps a link a link */
            snprintf(f->target, sizeof f->target, "%s", path);
        snprintf(f->partial, sizeof f->partial, "%s.%d" FILE_PARTIAL, f->target, (int)getpid());
    }
    f->stream = fopen(*f->partial ? f->partial : path, "wbe");
    return f->stream || fail_to_write(f, err);
}

bool file_commit(new_file *f, error *err)
{
    bool written = fflush(f->stream) == 0 && !ferror(f->stream) &&
                   (!*f->partial || f->unsynced || fsync(fileno(f->stream)) == 0);
    written &= fclose(f->stream) == 0;
    f->stream = NULL;
    if (!written || (*f->partial && rename(f->partial, f->target) != 0))
        return fail_to_write(f, err);
    *f->partial = '\0';
    return true;
}

void file_abandon(new_file *f)
{
    if (f->stream) fclose(f->stream);
    if (*f->partial) unlink(f->partial);
    f->stream = NULL;
    *f->partial = '\0';
}

static bool write_whole(const char *path, const void *data, size_t size, bool unsynced, error *err)
{
    new_file f;
    if (!file_begin(&f, path, err)) return false;
    f.unsynced = unsynced;
    return fwrite(data, 1, size, f.stream) == size ? file_commit(&f, err) : fail_to_write(&f, err);
}

bool file_write(const char *path, const void *data, size_t size, error *err)
{
    return write_whole(path, data, size, false, err);
}

bool file_write_unsynced(const char *path, const void *data, size_t size, error *err)
{
    return write_whole(path, data, size, true, err);
}

bool file_draft_open(file_draft *draft, error *err)
{
    *draft = (file_draft){0};
    draft->stream = open_memstream(&draft->text, &draft->size);
    return draft->stream || error_set(err, "out of memory");
}

static bool close_draft(file_draft *draft, error *err)
{
    bool whole = !ferror(draft->stream);
    return (fclose(draft->stream) == 0 && whole) || error_set(err, "out of memory");
}

bool file_draft_write(file_draft *draft, const char *path, error *err)
{
    bool written = close_draft(draft, err) && file_write(path, draft->text, draft->size, err);
    free(draft->text);
    return written;
}

char *file_draft_text(file_draft *draft, arena *a, error *err)
{
    char *text = close_draft(draft, err) ? arena_format(a, err, "%s", draft->text) : NULL;
    free(draft->text);
    return text;
}

void file_draft_discard(file_draft *draft)
{
    fclose(draft->stream);
    free(draft->text);
}

bool file_rename(const char *from, const char *to, error *err)
{
    return rename(from, to) == 0 ||
           error_set(err, "%s: cannot be moved to %s: %s\n  fix: check the folder's permissions",
                     from, to, strerror(errno));
}

bool file_make_folder(const char *path, error *err)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/", path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST)
            return error_set(err, "%s: cannot create this folder: %s\n  fix: choose another place",
                             folder, strerror(errno));
        *slash = '/';
    }
    return true;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

bool file_has_contents(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0;
}

bool file_is_link(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

bool file_is_same(const char *path, const char *other_path)
{
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other_path, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}
