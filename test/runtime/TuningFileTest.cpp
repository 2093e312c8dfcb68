#include "runtime/store/TuningFile.h"
#include "runtime/store/Files.h"
#include "test/runtime/Support.h"

namespace samp::test {
namespace {

const store::Tuning kTuning{"ab12", 0, "NVIDIA H100", 90, 132, 64, "team=256,cluster=2", "topk"};
const std::string kLine = "ab12\t0\tNVIDIA H100\t90\t132\t64\tteam=256,cluster=2\ttopk";

TEST(TuningFileTest, VersionOneStaysReadable) {
  constexpr std::string_view kFile =
      "samp-tuning 1\n# a comment\n\nab12\t0\tNVIDIA H100\t90\t132\t64\tteam=256,cluster=2\ttopk";
  EXPECT_EQ(valueOf(store::decodeTunings(kFile)).tunings, store::Tunings{kTuning});
  EXPECT_EQ(valueOf(store::decodeTunings(store::encodeTunings({kTuning}))).tunings,
            store::Tunings{kTuning});
}

TEST(TuningFileTest, TextCannotAddFieldsOrLines) {
  store::Tuning tuning = kTuning;
  tuning.note = "a\tb\nc";
  EXPECT_EQ(valueOf(store::decodeTunings(store::encodeTunings({tuning}))).tunings.at(0).note,
            "a b c");
}

TEST(TuningFileTest, SaysWhatIsWrongWithAFile) {
  EXPECT_INVALID(store::decodeTunings("mine"), "not a tuning file");
  EXPECT_INVALID(store::decodeTunings("samp-tuning 2\n"),
                 "expected version 1 of the tuning format, got version 2");
}

TEST(TuningFileTest, TheWayItWasSavedDoesNotMatter) {
  for (const std::string mark : {"", "\xEF\xBB\xBF", "\n"}) {
    for (const std::string end : {"\n", "\r\n", "\r", "  \n", "\t\r\n", "\n \n"}) {
      const std::string text = mark + "samp-tuning 1" + end + kLine + end;
      const store::TuningFile joined = valueOf(store::decodeTunings(text + text));
      EXPECT_EQ(joined.tunings, (store::Tunings{kTuning, kTuning})) << text;
      EXPECT_THAT(joined.problems, testing::IsEmpty());
    }
    EXPECT_THAT(valueOf(store::decodeTunings(mark)).tunings, testing::IsEmpty());
  }
  EXPECT_THAT(valueOf(store::decodeTunings("samp-tuning 1\na\t0\td\t90 \t1\t1\ts")).tunings,
              testing::SizeIs(1));
}

TEST(TuningFileTest, ABadLineCostsOnlyItselfAndSurvivesAnUpdate) {
  const std::string others =
      "# mine\na\tb\na\t-1\td\t90\t1\t1\ts\tn\nsamp-tuning 2\n" + kLine + "\n";
  const std::string text = "samp-tuning 1\r\n" + others + "samp-tuning 1\n" + kLine;
  const store::TuningFile file = valueOf(store::decodeTunings(text));
  EXPECT_EQ(file.tunings, store::Tunings{kTuning});
  using testing::StartsWith;
  EXPECT_THAT(file.problems, testing::ElementsAre(StartsWith("line 3: expected 8 fields"),
                                                  StartsWith("line 4: expected counts"),
                                                  StartsWith("line 5: expected version 1"),
                                                  StartsWith("line 6: expected version 1")));

  const TemporaryFolder folder;
  writeFile(folder.path("t"), text);
  ASSERT_OK(store::updateTunings(folder.path("t"), [](auto &all) { all.push_back(kTuning); }));
  EXPECT_EQ(valueOf(store::readFile(folder.path("t"), 4096)),
            store::encodeTunings({kTuning, kTuning}) + others);
}

TEST(TuningFileTest, RacingWritersLoseNoEntry) {
  const TemporaryFolder folder;
  const std::string path = folder.path("new/tuning.tsv");
  std::vector<pid_t> children;
  for (int i = 0; i < 8; ++i)
    children.push_back(inChildProcess([&] {
      bool ok = true;
      for (int round = 0; round < 20; ++round)
        ok &= store::updateTunings(path, [](auto &tunings) { tunings.push_back(kTuning); }).ok();
      return ok;
    }));
  for (const pid_t child : children)
    EXPECT_EQ(waitFor(child), 0);
  EXPECT_EQ(valueOf(store::readTunings(path)).size(), 160U);
}

} // namespace
} // namespace samp::test
