<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="9" failures="3" errors="6">
  <testsuite name="decodebench sign-off: transformers 4.44.2 against transformers 4.41.0" timestamp="2026-12-31T00:00:00" tests="9" failures="3" errors="6">
    <testcase classname="release" name="verdict">
      <failure type="no-go" message="nbest-copies on torch-cpu: beam-duplicates in item garden.flac: result 1 is a copy of result 0: 1 of 3 are distinct">nbest-copies on torch-cpu: beam-duplicates in item garden.flac: result 1 is a copy of result 0: 1 of 3 are distinct
The n-best list repeats one beam instead of holding the runners-up.
Take the n best from a single search; for Whisper, call GenerationMixin.generate with the forced prefix.
decodebench run faults --workload nbest-copies --target torch-cpu --item garden.flac --with transformers==4.44.2
nbest-copies on torch-cpu: beam-score in item garden.flac: generate() was asked for sequences_scores, and returned none; at step 6 result 1 comes back with the score -17.2750, where the search used -0.0083
The search itself may be sound, but its scores are dropped or mixed up on their way to the caller.
Return sequences_scores, and take each step's scores from the row that beam_indices names.
decodebench run faults --workload nbest-copies --target torch-cpu --item garden.flac --with transformers==4.44.2
forced-tokens on whole-graph: mask-overflow in item ferry.flac: the graph's values go bad: in subgraph 2, op 8, loop iteration 0, MUL computes 0 × −inf
A mask value went through arithmetic that cannot hold it, and left no usable score.
Use a finite mask well inside the type's range (such as −1e4 in fp16), and apply it by selection.
decodebench run faults --workload forced-tokens --target whole-graph --item ferry.flac --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_memory_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
forced-tokens on whole-graph: not measured on the base, transformers 4.41.0
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
nbest-copies on torch-cpu: checks that the base could observe and the head cannot: beam-scores
Have the target show its scores, as the base did.
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</failure>
      <system-out>Verdict: no-go
Not tested: Positions past 20 of 448 in openai/whisper-tiny's context: the longest item went no further
Not tested: Positions past 33 of 1,024 in standin:distilgpt2's context: the longest item went no further
Not tested: decodebench's export in place of the file that ships: forced-tokens on whole-graph
Not tested: A stand-in's weights, not OPT's: multi-eos-beam, multi-eos-sample and 4 more on torch-cpu
Not tested: Invariants only, with no reference to compare tokens with: nbest-copies on torch-cpu
Not tested: Some of the checks beam-scores, reference, sampling, scores, teacher-forced, which could not be observed: forced-tokens on whole-graph; nbest-copies, multi-eos-sample on torch-cpu
Not tested: min_word_accuracy_ratio (the clips have no transcripts): forced-tokens on whole-graph; nbest-copies on torch-cpu
Not tested: max_wer_increase (the clips have no transcripts): nbest-copies on torch-cpu
Not tested: Excluded: forced-tokens, multi-eos-beam-no-mask, embeds-padded-penalty and 7 more on torch-cpu (their faults show on other targets or releases)
Not tested: Excluded: nbest-copies, multi-eos-beam, multi-eos-beam-no-mask and 13 more on whole-graph (their faults show on other targets or releases)
Not tested: Targets that the policy does not require: torch-fp16-eager, int8-old-runtime
Changed since the base: transformers 4.41.0 → 4.44.2
Waived until 2027-01-30 by sample: penalty-context of embeds-penalty on torch-cpu (This sample's app always passes input_ids too)
Waived until 2027-01-30 by sample: token-mismatch of embeds-penalty on torch-cpu (This sample's app always passes input_ids too)
Waived until 2027-01-30 by sample: penalty-context of embeds-ngram on torch-cpu (This sample's app always passes input_ids too)
Waived until 2027-01-30 by sample: token-mismatch of embeds-ngram on torch-cpu (This sample's app always passes input_ids too)
It was measured outside git, so no commit is tied to this verdict</system-out>
    </testcase>
    <testcase classname="whole-graph" name="forced-tokens">
      <failure type="no-go" message="forced-tokens on whole-graph: mask-overflow in item ferry.flac: the graph's values go bad: in subgraph 2, op 8, loop iteration 0, MUL computes 0 × −inf">forced-tokens on whole-graph: mask-overflow in item ferry.flac: the graph's values go bad: in subgraph 2, op 8, loop iteration 0, MUL computes 0 × −inf
A mask value went through arithmetic that cannot hold it, and left no usable score.
Use a finite mask well inside the type's range (such as −1e4 in fp16), and apply it by selection.
decodebench run faults --workload forced-tokens --target whole-graph --item ferry.flac --with transformers==4.44.2
forced-tokens on whole-graph: not measured on the base, transformers 4.41.0
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</failure>
      <system-out>mask-overflow: the graph's values go bad: in subgraph 2, op 8, loop iteration 0, MUL computes 0 × −inf</system-out>
    </testcase>
    <testcase classname="torch-cpu" name="nbest-copies">
      <failure type="no-go" message="nbest-copies on torch-cpu: beam-duplicates in item garden.flac: result 1 is a copy of result 0: 1 of 3 are distinct">nbest-copies on torch-cpu: beam-duplicates in item garden.flac: result 1 is a copy of result 0: 1 of 3 are distinct
The n-best list repeats one beam instead of holding the runners-up.
Take the n best from a single search; for Whisper, call GenerationMixin.generate with the forced prefix.
decodebench run faults --workload nbest-copies --target torch-cpu --item garden.flac --with transformers==4.44.2
nbest-copies on torch-cpu: beam-score in item garden.flac: generate() was asked for sequences_scores, and returned none; at step 6 result 1 comes back with the score -17.2750, where the search used -0.0083
The search itself may be sound, but its scores are dropped or mixed up on their way to the caller.
Return sequences_scores, and take each step's scores from the row that beam_indices names.
decodebench run faults --workload nbest-copies --target torch-cpu --item garden.flac --with transformers==4.44.2
nbest-copies on torch-cpu: checks that the base could observe and the head cannot: beam-scores
Have the target show its scores, as the base did.
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</failure>
      <system-out>beam-duplicates: result 1 is a copy of result 0: 1 of 3 are distinct
beam-score: generate() was asked for sequences_scores, and returned none; at step 6 result 1 comes back with the score -17.2750, where the search used -0.0083</system-out>
    </testcase>
    <testcase classname="torch-cpu" name="multi-eos-beam">
      <error type="incomplete" message="multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base">multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_memory_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</error>
    </testcase>
    <testcase classname="torch-cpu" name="multi-eos-sample">
      <error type="incomplete" message="multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base">multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_memory_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</error>
    </testcase>
    <testcase classname="torch-cpu" name="embeds-penalty">
      <error type="incomplete" message="multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base">multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_memory_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</error>
      <system-out>waived penalty-context: at step 0 repetition_penalty missed the prompt: token 5645 ' roof' was not penalised, and so was chosen at step 0; the library gave no warning</system-out>
    </testcase>
    <testcase classname="torch-cpu" name="embeds-ngram">
      <error type="incomplete" message="multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base">multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_memory_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</error>
      <system-out>waived penalty-context: at step 0 no_repeat_ngram_size missed the prompt: token 5645 ' roof' repeats one of its n-grams and was left unmasked; the library gave no warning</system-out>
    </testcase>
    <testcase classname="torch-cpu" name="double-scaling">
      <error type="incomplete" message="multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base">multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_memory_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</error>
    </testcase>
    <testcase classname="torch-cpu" name="length-penalty">
      <error type="incomplete" message="multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base">multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_latency_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2
multi-eos-beam, multi-eos-sample and 4 more on torch-cpu: max_memory_ratio is not shown to hold: it has no paired timing against the base
decodebench gate 'transformers 4.41.0' --suite faults --with transformers==4.44.2</error>
    </testcase>
  </testsuite>
</testsuites>
