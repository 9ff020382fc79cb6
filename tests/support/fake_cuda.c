// A stand-in for the CUDA driver and for CUPTI, with a GPU whose kernels take exactly as long as they say.
// It is built against NVIDIA's real headers, so its records have the real layout.

#include <cupti_activity.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint8_t *buffer, enabled[CUPTI_ACTIVITY_KIND_COUNT];
static size_t size, used;
static uint64_t busy_until;
static uint32_t correlation, ranges;
typedef union { CUpti_ActivityKernel9 kernel; CUpti_ActivityMemcpy5 copy; CUpti_ActivityAPI call; CUpti_ActivityMarker2 marker; } Any;

static uint64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1000000000ull + time.tv_nsec;
}
static void flush(void) {
  if (buffer) complete(NULL, 0, buffer, size, used);
  buffer = NULL;
  used = 0;
}
static void add(Any record) {
  size_t most;
  pthread_mutex_lock(&lock);
  if (enabled[record.kernel.kind]) {
    if (used + sizeof record > size) flush();
    if (!buffer) request(&buffer, &size, &most);
    memcpy(buffer + used, &record, sizeof record);
    used += sizeof record;
  }
  pthread_mutex_unlock(&lock);
}
static uint64_t queue(uint64_t time_ns) {
  uint64_t launched = now();
  add((Any){.call = {.kind = CUPTI_ACTIVITY_KIND_DRIVER, .start = launched, .end = launched, .correlationId = ++correlation}});
  busy_until = (busy_until > launched ? busy_until : launched) + time_ns;
  return busy_until - time_ns;
}

// What a test's program calls. A name must stay in memory.
void fake_launch(const char *name, int blocks, int time_ns) {
  uint64_t start = queue(time_ns);
  add((Any){.kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = name, .start = start, .end = start + time_ns,
                       .gridX = blocks, .gridY = 2, .gridZ = 3, .blockX = 64, .blockY = 2, .blockZ = 1, .registersPerThread = 40,
                       .staticSharedMemory = 24, .dynamicSharedMemory = 1000, .correlationId = correlation}});
}
void fake_launches(const char *name, int count) {
  while (count--) fake_launch(name, 1, 1000);
}
void fake_copy(int time_ns) {
  uint64_t start = queue(time_ns);
  add((Any){.copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY, .start = start, .end = start + time_ns, .correlationId = correlation,
                     .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, .srcKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
                     .dstKind = CUPTI_ACTIVITY_MEMORY_KIND_PINNED}});
}
int fake_range_start(const char *name, const char *domain) {
  add((Any){.marker = {.kind = CUPTI_ACTIVITY_KIND_MARKER, .flags = CUPTI_ACTIVITY_FLAG_MARKER_START, .timestamp = now(),
                       .id = ++ranges, .name = name, .domain = domain}});
  return ranges;
}
void fake_range_end(int id) {
  add((Any){.marker = {.kind = CUPTI_ACTIVITY_KIND_MARKER, .flags = CUPTI_ACTIVITY_FLAG_MARKER_END, .timestamp = now(), .id = id}});
}

CUresult cuInit(unsigned flags) {
  const char *tool = getenv("CUDA_INJECTION64_PATH");
  if (tool) ((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))();
  return 0;
}
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = 0; }
CUresult cuDeviceGetCount(int *count) { return !(*count = 1); }
CUresult cuDeviceGetName(char *name, int length, CUdevice device) { return !strcpy(name, "Stand-in GPU"); }
CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) { return !memset(uuid, 7, sizeof *uuid); }
CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) { return !(*bytes = 1ull << 36); }
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 9
           : attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT   ? 132
           : attribute == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE          ? 1 << 25
                                                                     : 0;
  return 0;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc asking, CUpti_BuffersCallbackCompleteFunc giving) {
  request = asking;
  complete = giving;
  return getenv("CUDA_FAKE_REFUSES") ? CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED : 0;
}
CUptiResult cuptiGetVersion(uint32_t *version) { return !(*version = getenv("CUDA_FAKE_OLD") ? 23 : 24); }
CUptiResult cuptiFinalize(void) {
  request = NULL;
  return correlation = ranges = 0;
}
int fake_is_attached(void) { return request != NULL; }
CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { return !(enabled[kind] = 1); }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return enabled[kind] = 0; }
CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
  *name = "cuLaunchKernel";
  return domain == CUPTI_CB_DOMAIN_DRIVER_API && id == 307 ? 0 : CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) {
  enabled[CUPTI_ACTIVITY_KIND_DRIVER] = on;
  return 0;
}
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *dropped) { return *dropped = 0; }
CUptiResult cuptiActivityGetNextRecord(uint8_t *records, size_t valid, CUpti_Activity **record) {
  *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizeof(Any) : records);
  return (uint8_t *)*record < records + valid ? 0 : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  pthread_mutex_lock(&lock);
  flush();
  pthread_mutex_unlock(&lock);
  return 0;
}
