#include "runtime/store/TuningFile.h"
#include "test/runtime/Support.h"

namespace samp::test {
namespace {

const store::Tuning kTuning{"ab12", 0, "NVIDIA H100", 90, 132, 64, "team=256,cluster=2", "topk"};

TEST(TuningFileTest, VersionOneStaysReadable) {
  constexpr std::string_view kFile =
      "samp-tuning 1\n# a comment\n\nab12\t0\tNVIDIA H100\t90\t132\t64\tteam=256,cluster=2\ttopk";
  EXPECT_EQ(valueOf(store::decodeTunings(kFile)), store::Tunings{kTuning});
  EXPECT_EQ(valueOf(store::decodeTunings(store::encodeTunings({kTuning}))),
            store::Tunings{kTuning});
}

TEST(TuningFileTest, TextCannotAddFieldsOrLines) {
  store::Tuning tuning = kTuning;
  tuning.note = "a\tb\nc";
  EXPECT_EQ(valueOf(store::decodeTunings(store::encodeTunings({tuning}))).at(0).note, "a b c");
}

TEST(TuningFileTest, SaysWhatIsWrongWithAFile) {
  EXPECT_INVALID(store::decodeTunings(""), "not a tuning file");
  EXPECT_INVALID(store::decodeTunings("samp-tuning 2\n"),
                 "expected version 1 of the tuning format, got version 2");
  EXPECT_INVALID(store::decodeTunings("samp-tuning 1\na\tb\n"), "line 2: expected 8 fields");
  EXPECT_INVALID(store::decodeTunings("samp-tuning 1\na\t-1\td\t90\t1\t1\ts\tn\n"),
                 "line 2: expected counts");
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
