#include "processes/table_space.h"
#include "unit.h"

struct changes {
    table_list evicted, moved;
};

static void changes_clear(struct changes *changes) {
    VECTOR_FREE(&changes->evicted);
    VECTOR_FREE(&changes->moved);
}

static bool place(struct table_space *space, struct table_place *table, uint64_t words,
                  struct changes *changes) {
    changes_clear(changes);
    return table_space_place(space, table, words, &changes->evicted, &changes->moved);
}

TEST(test_the_least_used_tables_give_way_and_only_to_a_busier_one) {
    struct table_space space = {.capacity_words = 400};
    struct table_place tables[] = {{.uses = 1}, {.uses = 50}, {.uses = 2}, {.uses = 9}, {0}};
    CLEANUP(changes_clear) struct changes changes = {0};
    for (int i = 0; i < 4; i++)
        assert_true(place(&space, &tables[i], 100, &changes));
    assert_false(place(&space, &tables[4], 4, &changes));
    tables[4].uses = 10;
    assert_false(place(&space, &tables[4], 204, &changes));
    assert_int_equal(space.used_words, 400);

    assert_true(place(&space, &tables[4], 160, &changes));
    assert_true(!tables[0].words && tables[1].words && !tables[2].words && tables[3].words);
    assert_int_equal(changes.evicted.count, 2);
    assert_int_equal(changes.moved.count, 1);
    assert_ptr_equal(changes.moved.items[0], &tables[1]);
    VECTOR_FREE(&space.tables);
}

TEST(test_tables_never_overlap_and_none_is_refused_while_lesser_ones_have_its_room) {
    struct table_space space = {.capacity_words = 1000};
    struct table_place tables[40] = {0};
    CLEANUP(changes_clear) struct changes changes = {0};
    unsigned refused = 0, moved = 0;
    srandom(1);
    for (int round = 0; round < 20000; round++) {
        struct table_place *table = &tables[random() % LENGTH(tables)];
        table_space_release(&space, table);
        table->uses = random() % 100;
        uint64_t words = 4 + random() % 60 * 4, room = space.capacity_words;
        uint64_t before[LENGTH(tables)];
        for (size_t i = 0; i < LENGTH(tables); i++) {
            room -= tables[i].uses + tables[i].uses / 4 > table->uses ? tables[i].words : 0;
            before[i] = tables[i].first_word;
        }
        assert_int_equal(place(&space, table, words, &changes), words <= room);
        refused += words > room;
        moved += changes.moved.count;

        VECTOR_FOREACH(evicted, &changes.evicted)
            assert_true(!(*evicted)->words && (*evicted)->uses <= table->uses);
        VECTOR_FOREACH(other, &changes.moved) {
            assert_true((*other)->first_word < before[*other - tables]);
            before[*other - tables] = (*other)->first_word;
        }
        uint64_t end = 0, used = 0;
        VECTOR_FOREACH(placed, &space.tables) {
            assert_true((*placed)->first_word >= end);
            assert_true(*placed == table || (*placed)->first_word == before[*placed - tables]);
            end = (*placed)->first_word + (*placed)->words;
            used += (*placed)->words;
        }
        assert_true(end <= space.capacity_words && used == space.used_words);
    }
    assert_true(refused && moved);
    VECTOR_FREE(&space.tables);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_least_used_tables_give_way_and_only_to_a_busier_one),
        cmocka_unit_test(
            test_tables_never_overlap_and_none_is_refused_while_lesser_ones_have_its_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
