/* libboxsieve: runs a recipe that `boxsieve export -o FILE.json` wrote. See docs/c-library.md.
 *
 * A function that fails returns NULL or 0, and boxsieve_error() says why. None throws or aborts.
 * Any number of threads may use one recipe at once. Start every struct from zeros: {0} in C, {} in C++.
 */
#ifndef BOXSIEVE_H
#define BOXSIEVE_H

#include <stddef.h>
#include <stdint.h>

#if !defined(_WIN32)
#define BOXSIEVE_API __attribute__((visibility("default")))
#elif defined(boxsieve_EXPORTS)
#define BOXSIEVE_API __declspec(dllexport)
#else
#define BOXSIEVE_API __declspec(dllimport)
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct boxsieve_recipe boxsieve_recipe;

enum { BOXSIEVE_UPRIGHT, BOXSIEVE_ROTATED, BOXSIEVE_MASK };

typedef struct boxsieve_info {
    int geometry;    /* the shapes that the recipe compares */
    int needs_image; /* it refuses a picture without pixels */
    int needs_tiles; /* it stitches */
    /* The rest is for a file with a layout, and else 0. */
    size_t output_count;
    const char* const* output_names; /* in the order to pass the outputs in, or NULL if unknown */
    /* The network takes (byte * scale - mean) / deviation, in "rgb", "bgr" or "grey", padded with fill. */
    const char* channels;
    double scale, mean[3], deviation[3];
    int fill;
} boxsieve_info;

/* The size may be 0 for candidates. Pixels are only for recipes that look at them. */
typedef struct boxsieve_picture {
    uint32_t height, width;
    const uint8_t* pixels;
    uint32_t channels; /* 1 to 4, interleaved, in any order */
    size_t row_stride; /* in bytes; 0 if the rows follow each other */
} boxsieve_picture;

/* Either COCO's run lengths, which go down the columns and start with background, or a byte a pixel. */
typedef struct boxsieve_mask {
    uint32_t height, width;
    const uint32_t* runs;
    size_t run_count;
    const uint8_t* pixels; /* height x width, inside where not 0 */
} boxsieve_mask;

typedef struct boxsieve_candidates {
    size_t count;
    const float* boxes; /* x1, y1, x2, y2; if rotated, cx, cy, w, h, radians; optional with masks */
    const float* scores;
    const int64_t* labels; /* this and what follows may be NULL */
    const boxsieve_mask* masks;
    const float* tiles;    /* for stitching: x1, y1, x2, y2 of the tile that each was found in */
    const int64_t* models; /* for fusion: the position of the model that each came from */
    const double* angles;  /* for anisotropic NMS, in place of pixels */
} boxsieve_candidates;

enum {
    BOXSIEVE_FLOAT32,
    BOXSIEVE_FLOAT64,
    BOXSIEVE_FLOAT16,
    BOXSIEVE_INT8,
    BOXSIEVE_UINT8,
    BOXSIEVE_INT16,
    BOXSIEVE_UINT16,
    BOXSIEVE_INT32,
    BOXSIEVE_INT64
};

/* One output of the network, shaped as the runtime gives it, with a batch of 1. */
typedef struct boxsieve_tensor {
    const void* data;
    int type;
    size_t rank;
    int64_t shape[4];
    int64_t strides[4];       /* in bytes; all 0 if it is contiguous */
    double scale, zero_point; /* of integers; a scale of 0 takes both from the file */
} boxsieve_tensor;

/* One pass of the network. */
typedef struct boxsieve_head {
    const boxsieve_tensor* outputs;
    size_t output_count;
    uint32_t x1, y1, x2, y2; /* the tile that it saw; all 0 for the whole picture */
} boxsieve_head;

/* Resize the picture or tile to the resized size, and put it at top, left in the network's input. */
typedef struct boxsieve_letterbox {
    uint32_t input_height, input_width, resized_height, resized_width, top, left;
} boxsieve_letterbox;

/* By falling score, in the picture's pixels. Columns that don't apply are NULL. */
typedef struct boxsieve_detections {
    size_t count;
    const float* boxes; /* x1, y1, x2, y2; of other shapes, their bounds */
    const float* scores;
    const int64_t* labels;
    const int64_t* indices; /* the row of the candidates, or the anchor of the head */
    const float* rotated;   /* cx, cy, w, h, radians */
    const float* keypoints; /* keypoint_count x keypoint_size each: x, y and perhaps a confidence */
    size_t keypoint_count, keypoint_size;
    const boxsieve_mask* masks; /* run lengths: from prototypes, or if stitching has joined any masks */
} boxsieve_detections;

/* Why the last call on this thread failed. */
BOXSIEVE_API const char* boxsieve_error(void);
BOXSIEVE_API const char* boxsieve_version(void);
/* "avx512", "avx2" or "baseline", which on ARM is NEON. */
BOXSIEVE_API const char* boxsieve_instruction_set(void);

/* The path is UTF-8. */
BOXSIEVE_API boxsieve_recipe* boxsieve_load(const char* path);
BOXSIEVE_API boxsieve_recipe* boxsieve_parse(const char* text, size_t length);
BOXSIEVE_API void boxsieve_free_recipe(boxsieve_recipe* recipe);

/* Both last as long as the recipe. A class without a name gives "". */
BOXSIEVE_API const boxsieve_info* boxsieve_describe(const boxsieve_recipe* recipe);
BOXSIEVE_API const char* boxsieve_class_name(const boxsieve_recipe* recipe, int64_t label);

BOXSIEVE_API int boxsieve_fit(const boxsieve_recipe* recipe, uint32_t height, uint32_t width,
                              boxsieve_letterbox* letterbox);

/* The picture may be NULL. */
BOXSIEVE_API boxsieve_detections* boxsieve_run(const boxsieve_recipe* recipe,
                                               const boxsieve_candidates* candidates,
                                               const boxsieve_picture* picture);
/* One head for the whole picture, or one for each of its tiles. */
BOXSIEVE_API boxsieve_detections* boxsieve_run_heads(const boxsieve_recipe* recipe,
                                                     const boxsieve_head* heads, size_t head_count,
                                                     const boxsieve_picture* picture);
BOXSIEVE_API void boxsieve_free_detections(boxsieve_detections* detections);

/* Sets the mask's pixels to `value` in height x width bytes, and leaves the others. */
BOXSIEVE_API int boxsieve_draw_mask(const boxsieve_mask* mask, uint8_t* pixels, uint8_t value);

#ifdef __cplusplus
}
#endif

#endif
