// Traces a process's work on the GPU with CUPTI. The CUDA driver loads this library by itself, because
// CUDA_INJECTION64_PATH names it, so it works in a program of any language.
//
// It writes three files into $WARPWATCH_RECORDING, which worker/record/trace_files.py reads:
//   PID.trace    a header, and a ring of the latest records. It is mapped, so it survives a kill.
//   PID.names    a line for each name: its hash, a space, and the name.
//   PID.devices  a line for each GPU.
//
// It needs no CUDA headers. The few fields that it reads have had the same offsets since CUDA 11, and a test
// checks them against the headers.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MEMCPY = 1, MEMSET = 2, DRIVER_API = 4, RUNTIME_API = 5, KERNEL = 10, MARKER = 12, PEER_MEMCPY = 22 };
enum { DRIVER_DOMAIN = 1, RUNTIME_DOMAIN = 2, MARKER_START = 2, MARKER_END = 4, FLUSH_FORCED = 1, CUPTI_12_6 = 24 };

typedef struct {
  uint32_t kind;
  uint16_t unused, registers;
  uint64_t unused2, start, end, unused3;
  uint32_t device, context, stream, grid[3], block[3], static_shared, dynamic_shared, unused4[2], correlation;
  uint64_t unused5;
  const char *name;
} CuptiKernel;
typedef struct {
  uint32_t kind;
  uint8_t direction, source, destination, flags;
  uint64_t bytes, start, end;
  uint32_t device, context, stream, correlation, unused[3], peer_correlation;
} CuptiCopy;
typedef struct {
  uint32_t kind, callback;
  uint64_t start, end;
  uint32_t process, thread, correlation;
} CuptiCall;
typedef struct {
  uint32_t kind, flags;
  uint64_t time;
  uint32_t id, unused[5];
  const char *name, *domain;
} CuptiMarker;

enum { IS_KERNEL = 1, IS_COPY, IS_LAUNCH, IS_RANGE_START, IS_RANGE_END };
// The id of a range pairs its start with its end. Any other id pairs work on the GPU with its launch.
typedef struct {
  uint64_t start, end, name;
  uint32_t kind, id, device, grid[3], threads, registers, shared, unused;
} Record;
enum { CAPACITY = 1 << 19, BUFFER_BYTES = 1 << 20, KNOWN_NAMES = 1 << 14 };
typedef struct {
  uint64_t written, dropped;
  int32_t error, rank, world_size, unused[9];
  Record ring[CAPACITY];
} Trace;
enum { NO_CUPTI = -1 };

static Trace *trace;
static FILE *names;
static void *cupti;
static pid_t owner;
static int is_paused, is_detached, is_stopped, has_devices;
// CUPTI may count its ids anew after it was detached, so later ids are moved past the earlier ones.
static uint32_t id_offset, highest_id;
// The first lock orders the calls to CUPTI. The second guards the files, which CUPTI's own thread writes too.
static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER, writing = PTHREAD_MUTEX_INITIALIZER;
static char *(*demangle)(const char *, char *, size_t *, int *);

// Calls a function of a library by its name. Each of them returns 0 for success.
#define CALL(library, name, ...)                                         \
  ({                                                                     \
    int (*function)(void *, ...) = dlsym(library, name);                 \
    function ? function((void *)(uintptr_t)__VA_ARGS__) : NO_CUPTI;      \
  })

static int open_file(const char *extension) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%d.%s", getenv("WARPWATCH_RECORDING"), getpid(), extension);
  return open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
}

static uint64_t name_hash(const char *name) {
  static uint64_t known[KNOWN_NAMES];
  uint64_t hash = 14695981039346656037ull;
  for (const char *each = name; *each; each++) hash = (hash ^ (uint8_t)*each) * 1099511628211ull;
  if (known[hash % KNOWN_NAMES] != hash) {
    known[hash % KNOWN_NAMES] = hash;
    char *plain = demangle && !strncmp(name, "_Z", 2) ? demangle(name, NULL, NULL, NULL) : NULL;
    const char *text = plain ? plain : name;
    fprintf(names, "%llu %.*s\n", (unsigned long long)hash, (int)strcspn(text, "\n"), text);
    fflush(names);
    free(plain);
  }
  return hash;
}

// These are the names that PyTorch's profiler gives to copies.
static uint64_t copy_name(const CuptiCopy *copy) {
  static const char *directions[] = {"?", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"};
  static const char *memories[] = {"Unknown", "Pageable", "Pinned", "Device", "Array", "Managed", "Device Static", "Managed Static"};
  char name[64] = "Memset (Device)";
  if (copy->kind != MEMSET)
    snprintf(name, sizeof name, "Memcpy %s (%s -> %s)", directions[copy->direction % 11],
             memories[copy->source % 8], memories[copy->destination % 8]);
  return name_hash(name);
}

static Record record_of(const uint32_t *activity) {
  const CuptiKernel *kernel = (const void *)activity;
  const CuptiCopy *copy = (const void *)activity;
  const CuptiCall *call = (const void *)activity;
  const CuptiMarker *marker = (const void *)activity;
  switch (*activity) {
    case KERNEL:
      return (Record){kernel->start, kernel->end, name_hash(kernel->name ? kernel->name : "?"), IS_KERNEL,
                      kernel->correlation, kernel->device, {kernel->grid[0], kernel->grid[1], kernel->grid[2]},
                      kernel->block[0] * kernel->block[1] * kernel->block[2], kernel->registers,
                      kernel->static_shared + kernel->dynamic_shared};
    case MEMCPY:
    case MEMSET:
    case PEER_MEMCPY:
      return (Record){copy->start, copy->end, copy_name(copy), IS_COPY,
                      copy->kind == PEER_MEMCPY ? copy->peer_correlation : copy->correlation, copy->device};
    case DRIVER_API:
    case RUNTIME_API:
      return (Record){call->start, call->end, 0, IS_LAUNCH, call->correlation};
    case MARKER:
      if (marker->flags & MARKER_END) return (Record){marker->time, marker->time, 0, IS_RANGE_END, marker->id};
      // Libraries such as NCCL and CUB put their ranges in domains of their own.
      if (marker->flags & MARKER_START && marker->name && !(marker->domain && *marker->domain))
        return (Record){marker->time, marker->time, name_hash(marker->name), IS_RANGE_START, marker->id};
  }
  return (Record){0};
}

static void give_buffer(uint8_t **buffer, size_t *size, size_t *most_records) {
  *buffer = calloc(1, BUFFER_BYTES);
  *size = *buffer ? BUFFER_BYTES : 0;
  *most_records = 0;
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size, size_t used) {
  static int (*next)(uint8_t *, size_t, const uint32_t **), (*count_dropped)(void *, uint32_t, size_t *);
  pthread_mutex_lock(&writing);
  if (!next) {
    next = dlsym(cupti, "cuptiActivityGetNextRecord");
    count_dropped = dlsym(cupti, "cuptiActivityGetNumDroppedRecords");
  }
  for (const uint32_t *activity = NULL; used && !next(buffer, used, &activity);) {
    Record record = record_of(activity);
    // Work that had not ended when its buffer was taken has no times.
    if (record.start && record.end >= record.start) {
      if ((record.id += id_offset) > highest_id) highest_id = record.id;
      trace->ring[trace->written % CAPACITY] = record;
      trace->written++;
    }
  }
  size_t dropped = 0;
  if (!count_dropped(context, stream, &dropped)) trace->dropped += dropped;
  pthread_mutex_unlock(&writing);
  free(buffer);
}

// Only the calls that start work are traced. PyTorch makes several others for each, which would slow it.
static void trace_launches(int domain, const char *switch_name, int on) {
  const char *name;
  for (uintptr_t id = 1; id < 2000; id++)
    if (!CALL(cupti, "cuptiGetCallbackName", domain, id, &name) && name &&
        (strstr(name, "Launch") || strstr(name, "Memcpy") || strstr(name, "Memset")))
      CALL(cupti, switch_name, id, on);
}

static int set_tracing(int on) {
  const char *switch_name = on ? "cuptiActivityEnable" : "cuptiActivityDisable";
  int error = CALL(cupti, switch_name, KERNEL);
  const int others[] = {MEMCPY, MEMSET, PEER_MEMCPY, MARKER};
  for (int index = 0; index < 4; index++) CALL(cupti, switch_name, others[index]);
  trace_launches(DRIVER_DOMAIN, "cuptiActivityEnableDriverApi", on);
  trace_launches(RUNTIME_DOMAIN, "cuptiActivityEnableRuntimeApi", on);
  return error;
}

// A process must hold only one CUPTI, so the one that it has loaded already comes first.
static void load_cupti(void) {
  char name[32];
  for (int version = 20; !cupti && version >= 11; version--) {
    snprintf(name, sizeof name, "libcupti.so.%d", version);
    cupti = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
  }
  if (!cupti && getenv("WARPWATCH_CUPTI")) cupti = dlopen(getenv("WARPWATCH_CUPTI"), RTLD_NOW);
}

// The driver cannot answer while it is loading this library, so this is tried until it does.
static void describe_devices(void) {
  enum { SM_COUNT = 16, L2_BYTES = 38, MAJOR = 75, MINOR = 76 };
  void *driver = has_devices ? NULL : dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  int count = 0;
  if (!driver || CALL(driver, "cuDeviceGetCount", &count)) return;
  int file = open_file("devices");
  for (int device = 0; device < count; device++) {
    const int attributes[] = {MAJOR, MINOR, SM_COUNT, L2_BYTES};
    char name[256] = "";
    size_t memory = 0;
    for (int index = 0, value = 0; index < 4; index++) {
      CALL(driver, "cuDeviceGetAttribute", &value, attributes[index], device);
      dprintf(file, "%d ", value);
    }
    CALL(driver, "cuDeviceTotalMem_v2", &memory, device);
    CALL(driver, "cuDeviceGetName", name, sizeof name - 1, device);
    dprintf(file, "%zu %s\n", memory, name);
  }
  close(file);
  has_devices = 1;
}

static int is_attached(void) { return trace && !trace->error && !is_detached && !is_stopped; }

// A process that is killed loses only what happened since the last flush.
static void *flush_regularly(void *unused) {
  for (int tick = 1;; tick++) {
    usleep(100000);
    pthread_mutex_lock(&control);
    int goes_on = !trace->error && !is_stopped;
    if (goes_on) describe_devices();
    if (goes_on && !is_paused && tick % 5 == 0) CALL(cupti, "cuptiActivityFlushAll", 0);
    pthread_mutex_unlock(&control);
    if (!goes_on) return NULL;
  }
}

void warpwatch_pause(int paused) {
  if (owner && owner != getpid()) return;
  pthread_mutex_lock(&control);
  if (is_detached && !paused && !is_stopped) {
    trace->error = CALL(cupti, "cuptiActivityRegisterCallbacks", give_buffer, take_buffer);
    is_detached = 0;
  }
  if (is_attached() && paused != is_paused) set_tracing(!paused);
  is_paused = paused;
  pthread_mutex_unlock(&control);
}

// Even a paused CUPTI slows each call of the driver. This takes it out of the driver until the pause ends.
// The GPU must be idle, and no other thread may call CUDA. Before CUDA 12.6, this breaks CUDA graphs.
void warpwatch_detach(void) {
  uint32_t version = 0;
  if (owner != getpid()) return;
  pthread_mutex_lock(&control);
  if (is_attached() && is_paused && !CALL(cupti, "cuptiGetVersion", &version) && version >= CUPTI_12_6) {
    describe_devices();
    CALL(cupti, "cuptiActivityFlushAll", FLUSH_FORCED);
    is_detached = !CALL(cupti, "cuptiFinalize", 0);
    id_offset = highest_id;
  }
  pthread_mutex_unlock(&control);
}

// The file of the CUPTI that holds the driver, if any. It goes on holding it after tracing has stopped.
const char *warpwatch_cupti_file(void) {
  Dl_info found;
  return cupti && dladdr(dlsym(cupti, "cuptiActivityEnable"), &found) ? found.dli_fname : NULL;
}

void warpwatch_stop(void) {
  if (owner && owner != getpid()) return;
  pthread_mutex_lock(&control);
  if (is_attached()) {
    describe_devices();
    CALL(cupti, "cuptiActivityFlushAll", FLUSH_FORCED);
    if (!is_paused) set_tracing(0);
  }
  is_stopped = 1;
  pthread_mutex_unlock(&control);
}

static void flush_at_exit(void) {
  if (owner != getpid()) return;
  pthread_mutex_lock(&control);
  if (is_attached()) {
    describe_devices();
    CALL(cupti, "cuptiActivityFlushAll", FLUSH_FORCED);
  }
  is_stopped = 1;
  pthread_mutex_unlock(&control);
}

static int number_in(const char *variable) { return getenv(variable) ? atoi(getenv(variable)) : 0; }

static void start(void) {
  int file = open_file("trace");
  if (file < 0 || ftruncate(file, sizeof(Trace))) return;
  Trace *mapped = mmap(NULL, sizeof(Trace), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (mapped == MAP_FAILED || !(names = fdopen(open_file("names"), "w"))) return;
  trace = mapped;
  owner = getpid();
  trace->rank = number_in("RANK");
  trace->world_size = number_in("WORLD_SIZE");
  void *cxx = dlopen("libstdc++.so.6", RTLD_NOW);
  demangle = cxx ? dlsym(cxx, "__cxa_demangle") : NULL;
  load_cupti();
  trace->error = cupti ? CALL(cupti, "cuptiActivityRegisterCallbacks", give_buffer, take_buffer) : NO_CUPTI;
  if (!trace->error && !is_paused) trace->error = set_tracing(1);
  if (trace->error) return;
  atexit(flush_at_exit);
  // The program's signals must not be handled on this thread.
  sigset_t all, earlier;
  pthread_t thread;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &earlier);
  if (!pthread_create(&thread, NULL, flush_regularly, NULL)) pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

// The driver calls this when it starts.
int InitializeInjection(void) {
  pthread_mutex_lock(&control);
  if (!trace && !is_stopped && getenv("WARPWATCH_RECORDING")) start();
  pthread_mutex_unlock(&control);
  return 1;
}

// NVTX calls this, because NVTX_INJECTION64_PATH names this library too. CUPTI then reports the ranges.
int InitializeInjectionNvtx2(void *get_export_table) {
  load_cupti();
  int (*initialize)(void *) = cupti && !is_stopped ? dlsym(cupti, "InitializeInjectionNvtx2") : NULL;
  return initialize ? initialize(get_export_table) : 0;
}
