/* Plain C against the installed library: a file of version 1, and arguments that are missing. */
#include <assert.h>
#include <boxsieve.h>
#include <string.h>

#define FAILS(call, words) assert(!(call) && strstr(boxsieve_error(), words))

int main(int count, char** arguments) {
    const float boxes[] = {0, 0, 10, 10, 0, 0, 10, 5, 50, 50, 60, 60}, scores[] = {0.9f, 0.8f, 0.7f};
    boxsieve_candidates candidates = {0};
    boxsieve_letterbox letterbox;
    boxsieve_recipe* recipe = count == 2 ? boxsieve_load(arguments[1]) : NULL;
    boxsieve_detections* found = boxsieve_run(recipe, &candidates, NULL);
    assert(found && found->count == 0);
    boxsieve_free_detections(found);

    candidates.count = 3, candidates.scores = scores;
    FAILS(boxsieve_run(recipe, &candidates, NULL), "need boxes");
    candidates.boxes = boxes;
    found = boxsieve_run(recipe, &candidates, NULL);
    assert(found && found->count == 3 && found->indices[1] == 2 && found->indices[2] == 1);
    assert(found->scores[2] > 0.4852f && found->scores[2] < 0.4853f);
    boxsieve_free_detections(found);

    assert(boxsieve_fit(recipe, 720, 1280, &letterbox) && letterbox.resized_height == 360 &&
           letterbox.top == 140);
    assert(!strcmp(boxsieve_class_name(recipe, 1), "bee") && !strcmp(boxsieve_class_name(recipe, 7), ""));
    assert(boxsieve_describe(recipe)->output_count == 1 && boxsieve_describe(recipe)->fill == 114);
    assert(*boxsieve_version() && *boxsieve_instruction_set());

    FAILS(boxsieve_load("absent.json"), "absent.json: No such file");
    FAILS(boxsieve_load("."), "Is a directory");
    FAILS(boxsieve_load("/dev/zero"), "over 16 MB");
    FAILS(boxsieve_load(NULL), "path is NULL");
    FAILS(boxsieve_parse(NULL, 1), "text is NULL");
    FAILS(boxsieve_describe(NULL), "recipe is NULL");
    FAILS(boxsieve_run(NULL, &candidates, NULL), "recipe is NULL");
    FAILS(boxsieve_run(recipe, NULL, NULL), "candidates is NULL");
    FAILS(boxsieve_run_heads(recipe, NULL, 1, NULL), "is NULL");
    FAILS(boxsieve_fit(recipe, 0, 10, &letterbox), "a height and a width");
    FAILS(boxsieve_draw_mask(NULL, NULL, 1), "mask is NULL");
    boxsieve_free_recipe(recipe), boxsieve_free_recipe(NULL), boxsieve_free_detections(NULL);
    return 0;
}
