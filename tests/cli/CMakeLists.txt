# Tests that run the subgrad program.

if(NOT TARGET subgrad_cli)
  return()
endif()

# Runs the rest of the arguments as a command in files/, and checks its exit code and its output.
function(command_test name exit output)
  add_test(NAME ${name} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/files
           COMMAND ${CMAKE_COMMAND} "-DCOMMAND=${ARGN}" -DEXIT=${exit} "-DOUTPUT=${output}"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/expect.cmake)
endfunction()

set(subgrad ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:subgrad_cli>)
set(with ${CMAKE_COMMAND} -E env)

command_test(cli.passing 0 "^1 passed, 0 failed\n$" ${subgrad} replay passing.json)
command_test(cli.failing 1 "failing.json: case .wrong.\n  .y.: 1 of 2 .* is 3, expected 4\n1 passed, 2 failed\n$"
             ${subgrad} replay more)
command_test(cli.invalid 2 "invalid.json: case .misspelt.*reduce_min.*\n1 passed, 0 failed\n$"
             ${subgrad} replay invalid.json passing.json)
command_test(cli.invalid_and_failing 2 "2 passed, 2 failed\n$" ${subgrad} replay .)
command_test(cli.unreadable 2 "absent.json: cannot read" ${subgrad} replay absent.json)
command_test(cli.no_cases 2 "no case was found\n0 passed, 0 failed\n$" ${subgrad} replay no_cases.json)
command_test(cli.element_limit 2 "limit of 5 elements" ${subgrad} replay --max-elements 5 passing.json)
command_test(cli.file_limit 2 "limit of 50 bytes" ${subgrad} replay --max-file-bytes 50 passing.json)
command_test(cli.case_limit 2 "limit of 8 bytes" ${subgrad} replay --max-case-bytes 8 passing.json)
command_test(cli.limit_with_unit 0 "1 passed" ${subgrad} replay --max-file-bytes 1GiB passing.json)
command_test(cli.no_path 2 "PATH is required" ${subgrad} replay)
command_test(cli.no_subcommand 2 "replay.*info" ${subgrad})
command_test(cli.unknown_subcommand 2 "^error: unknown subcommand .rplay. .the nearest is replay" ${subgrad} rplay)
command_test(cli.misspelt_flag 2 "^error: unknown flag .--ouput. .the nearest is --output" ${subgrad} run a --ouput b)
command_test(cli.extra_argument 2 "^error: unexpected argument .now" ${subgrad} info now)
command_test(cli.help_as_a_word 0 "--max-file-bytes SIZE.*256MiB.*subgrad replay tests" ${subgrad} help replay)
command_test(cli.version 0 "^subgrad ${PROJECT_VERSION}\n$" ${subgrad} --version)
command_test(cli.selftest 0 "\nsum .* passed\nattention .* passed\n2 ops, 0 kernels: [1-9][0-9]+ calls passed, 0 failed\n$"
             ${subgrad} selftest --device cpu --op sum --op attention --max-size 600)
command_test(cli.selftest_unknown_op 2 "no op .summ.; the nearest is .sum" ${subgrad} selftest --device cpu --op summ)
command_test(cli.selftest_unknown_dtype 2 "float33" ${subgrad} selftest --device cpu --dtype float33)
command_test(cli.selftest_of_nothing 2 "no op could run" ${subgrad} selftest --device cpu --op conv2d --dtype bool)
command_test(cli.gradcheck 0 "^1 passed, 0 failed, 0 undecided, 0 skipped\n$" ${subgrad} gradcheck passing.json)
command_test(cli.gradcheck_verbose 0 "passed .subgradient." ${subgrad} gradcheck -v --seed 3 passing.json)
command_test(cli.gradcheck_ties_all 1
             "not_a_subgradient.* .x. at .*ties = all.*undecided .jump.*\n1 passed, 2 failed, 1 undecided, 1 skipped\n$"
             ${subgrad} gradcheck ../gradcheck_verdicts.json)
command_test(cli.gradcheck_limit 1 "budget_spent.*limit of 1000 bytes"
             ${subgrad} gradcheck --max-case-bytes 1000 passing.json)
command_test(cli.gradcheck_invalid 2 "invalid.json.*\n1 passed" ${subgrad} gradcheck invalid.json passing.json)
command_test(cli.gradcheck_filter 0 "^1 passed, 0 failed, 0 undecided, 0 skipped\n$"
             ${subgrad} gradcheck --filter passing ../gradcheck_verdicts.json passing.json)
command_test(cli.gradcheck_filter_nothing 2 "no case matches" ${subgrad} gradcheck --filter absent passing.json)
command_test(cli.not_a_number 2 "^error: --effort: give a number" ${subgrad} gradcheck --effort nan passing.json)
command_test(cli.gradcheck_no_cases 2 "no case has a gradient" ${subgrad} gradcheck no_cases.json)
command_test(cli.ops 0 "\ncumsum.x, axis, exclusive = false" ${subgrad} ops)

set(exit_codes "Exit codes:\n *0 +the job is done.*\n *1 +a check came out wrong.*\n *2 +an argument")
foreach(subcommand replay gradcheck fuzz shrink generate export conventions ops schema run show info)
  command_test(cli.help_${subcommand} 0 "Example:\n[^\n]*subgrad ${subcommand}.*${exit_codes}" ${subgrad} ${subcommand} --help)
  command_test(cli.bad_flag_${subcommand} 2 "^error: unknown flag .--no-such-flag.*subgrad ${subcommand} --help"
               ${subgrad} ${subcommand} --no-such-flag)
endforeach()

foreach(words "gradcheck" "shrink;--test;nan" "generate" "run;--output;${CMAKE_CURRENT_BINARY_DIR}/unwritten" "show")
  list(GET words 0 subcommand)
  command_test(cli.no_file_${subcommand} 2 "^error: [^\n]*absent.json.*No such file" ${subgrad} ${words} absent.json)
  if(NOT subcommand STREQUAL gradcheck)
    command_test(cli.folder_${subcommand} 2 "^error: [^\n]*more.*(not a regular file|Is a directory)" ${subgrad} ${words} more)
  endif()
endforeach()

set(out ${CMAKE_CURRENT_BINARY_DIR})
command_test(cli.filter 1 "\n0 passed, 1 failed\n$" ${subgrad} replay --filter wr*g more)
command_test(cli.filter_nothing 2 "no case matches the filter" ${subgrad} replay --filter absent passing.json)
command_test(cli.list 0 "^more/failing.json: case .wrong.\n$" ${subgrad} replay --list --filter wrong more)
command_test(cli.json 1 "^{.version.: 1, .passed.: 1, .failed.: 2, .*}\n$" ${subgrad} replay --json more)
command_test(cli.junit 1 "1 passed, 2 failed" ${subgrad} replay --junit ${out}/report.xml more)
command_test(cli.junit_content 0 "<testsuites [^>]*tests=.3. failures=.2." ${CMAKE_COMMAND} -E cat ${out}/report.xml)
set_tests_properties(cli.junit PROPERTIES FIXTURES_SETUP junit)
set_tests_properties(cli.junit_content PROPERTIES FIXTURES_REQUIRED junit)
command_test(cli.junit_name_forgotten 2 "would replace a case file" ${subgrad} replay --junit ${out}/a.json more)
command_test(cli.junit_name_in_capitals 2 "would replace a case file" ${subgrad} replay --junit ${out}/A.JSON more)
command_test(cli.junit_no_folder 2 "^error: --junit" ${subgrad} replay --junit absent/report.xml passing.json)
command_test(cli.shrink 0 "makes a NaN in log.*steps: 2 -> 1, input elements: 4 -> 1,"
             ${subgrad} shrink ../nan_case.json --test nan -o ${out}/nan.json)
command_test(cli.shrink_passing 1 "no case .* fails" ${subgrad} shrink passing.json --test nan -o ${out}/none.json)
command_test(cli.shrink_no_test 2 "--test" ${subgrad} shrink passing.json)
command_test(cli.shrink_unknown_test 2 "use throws, nan" ${subgrad} shrink passing.json --test nna)
command_test(cli.generate 0 "72 cases" ${subgrad} generate ../cumsum_grid.json -o ${out}/cumsum.json)
command_test(cli.generate_limit 2 "72 combinations, above the limit of 71"
             ${subgrad} generate ../cumsum_grid.json --max-cases 71 -o ${out}/none.json)
set(start ${CMAKE_CROSSCOMPILING_EMULATOR})
set(crash "signal 9")
if(WIN32)
  set(start "") # a program under Wine starts another by itself
  set(crash "exception 0xc000001d")
endif()
command_test(cli.shrink_by_replay 0 "exit code 2.*4 -> 2," ${subgrad} shrink ../nan_case.json -o ${out}/pair.json
             -- ${start} $<TARGET_FILE:subgrad_cli> replay --max-elements 1 {})
file(COPY_FILE ${CMAKE_CURRENT_SOURCE_DIR}/files/passing.json "${out}/é 張.json" ONLY_IF_DIFFERENT)
command_test(cli.name_beyond_ascii 0 "/é 張.json: case" ${subgrad} replay --list "${out}/é 張.json")
if(TARGET misbehaving_engine)
  set(engine -- ${start} $<TARGET_FILE:misbehaving_engine>)
  command_test(cli.engine 1 "case .crashes.\n  the engine ended with ${crash}.*\n1 passed, 1 failed\n$" ${subgrad} replay ../engine_cases.json ${engine})
  command_test(cli.engine_known_failures 0 "KNOWN .*crashes.*MENDED .*1 passed, 0 failed, 1 known failure, 1 no longer fails\n$"
               ${subgrad} replay ../engine_cases.json --known-failures ../known_failures.txt ${engine})
  command_test(cli.engine_gradcheck 0 "right_to_precision.*\n1 passed, 0 failed, 0 undecided, 0 skipped\n$"
               ${subgrad} gradcheck -v --filter works ../engine_cases.json --junit ${out}/gradcheck.xml ${engine})
  command_test(cli.engine_shrink 0 "${crash}.*input elements: 3 -> 1," ${subgrad} shrink ../engine_cases.json --test engine
               -o ${out}/crash.json ${engine})
  command_test(cli.engine_twice 2 "either --engine or a command" ${subgrad} replay passing.json --engine jax ${engine})
  command_test(cli.fuzz_lacking_op 2 "misbehaving lacks the op exp" ${subgrad} fuzz --op exp -o ${out}/findings ${engine})
  command_test(cli.conventions 0 "misbehaving 7.*Gradient of .reduce_max..4, 1, 4... . .0.5, 0, 0.5. .  ." ${subgrad} conventions ${engine})
endif()
command_test(cli.junit_over_list 2 "a file that this run reads" ${subgrad} replay passing.json --junit ${out}/k.txt --known-failures ${out}/k.txt)
command_test(cli.engine_absent 2 "^error: cannot run .no_such_engine" ${subgrad} replay passing.json -- no_such_engine)
command_test(cli.paths_after_dashes 0 "^1 passed" ${subgrad} replay --filter . -- passing.json)
command_test(cli.fairness_without_engine 2 "need an engine" ${subgrad} replay passing.json --strict)
command_test(cli.fuzz 0 "seed 3, 50 cases in .*\n1 passed, 0 failed" ${subgrad} fuzz --op cumsum --cases 50 --seed 3 -o ${out}/findings)
if(NOT TARGET subgrad::onnx)
  command_test(cli.without_onnx 2 "model.onnx.*built without ONNX" ${subgrad} show model.onnx)
endif()
command_test(cli.info 0 "^version: ${PROJECT_VERSION}\nisa: [a-z0-9]+\nthreads: 1\ndevice: cpu "
             ${with} SUBGRAD_NUM_THREADS=1 ${subgrad} info)
command_test(cli.unknown_device 2 "no device .gpu.; use cpu, cuda or opencl" ${subgrad} replay --device gpu passing.json)
command_test(cli.absent_device 2 "cuda.*not available: .*; " ${with} CUDA_VISIBLE_DEVICES= ${subgrad} replay --device cuda passing.json)
command_test(cli.unknown_isa 2 "^error: SUBGRAD_ISA is .mmx" ${with} SUBGRAD_ISA=mmx ${subgrad} replay passing.json)

# These need a shell, a pseudo-terminal or signals.
if(NOT WIN32)
  add_executable(with_output with_output.cpp)
  subgrad_warnings(with_output)
  target_compile_features(with_output PRIVATE cxx_std_20)
  set(into ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:with_output>)
  set(user ${with} --unset=NO_COLOR TERM=xterm)
  set(mixed replay invalid.json more)
  command_test(cli.colour_on_terminal 2 "^<ESC>.31merror:<ESC>.0m.*<ESC>.31mFAILED<ESC>.0m"
               ${user} ${into} terminal ${subgrad} ${mixed})
  command_test(cli.colour_in_gradcheck 0 "^<ESC>.32m1 passed" ${user} ${into} terminal ${subgrad} gradcheck passing.json)
  command_test(cli.colour_by_stream 2 "^error: [^<]*<ESC>.31mFAILED" ${user} ${into} terminal_stdout ${subgrad} ${mixed})
  command_test(cli.no_colour_in_json 1 "^{[^<]*$" ${user} ${into} terminal ${subgrad} replay --json more)
  command_test(cli.no_colour_on_request 2 "^error: [^<]*FAILED[^<]*$" ${user} NO_COLOR=1 ${into} terminal ${subgrad} ${mixed})
  command_test(cli.no_colour_if_dumb 2 "^error: [^<]*FAILED[^<]*$" ${user} TERM=dumb ${into} terminal ${subgrad} ${mixed})
  command_test(cli.broken_pipe 141 "^$" ${into} broken_pipe ${subgrad} ops)
  set(unwritable "^error: cannot write to the standard output\n$")
  command_test(cli.closed_output 2 "${unwritable}" sh -c "\"$@\" >&-" sh ${subgrad} replay passing.json)
  if(EXISTS /dev/full)
    command_test(cli.full_disk 2 "${unwritable}" sh -c "\"$@\" >/dev/full" sh ${subgrad} schema)
    command_test(cli.full_disk_in_help 2 "${unwritable}" sh -c "\"$@\" >/dev/full" sh ${subgrad} --help)
  endif()
  command_test(cli.junit_with_closed_streams 0 "^<.xml" sh -c "\"$@\" >&- 2>&- || cat \"$0\"" ${out}/closed.xml
               ${subgrad} replay --junit ${out}/closed.xml invalid.json more)
  command_test(cli.junit_empty_path 2 "the path is empty" sh -c "\"$@\" ''" sh ${subgrad} replay passing.json --junit)
  command_test(cli.shrink_by_command 0 "exit code 1.*4 -> 1," ${subgrad} shrink ../nan_case.json -o ${out}/log.json
               -- sh ../lacks_log.sh {})
endif()

set(graphs ${PROJECT_SOURCE_DIR}/tests/graph/files)
set(run_graph ${subgrad} run ${graphs}/version1.json --output ${CMAKE_CURRENT_BINARY_DIR}/unwritten)
add_test(NAME cli.run COMMAND ${CMAKE_COMMAND} "-DSUBGRAD=${subgrad}" -DFILES=${graphs}
                              -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/run -P ${CMAKE_CURRENT_SOURCE_DIR}/run_model.cmake)
command_test(cli.run_unfed 2 "nothing was fed for .axes" ${run_graph} --input x=${graphs}/x.npy)
command_test(cli.run_fed_twice 2 "--input x is given twice" ${run_graph} --input x=${graphs}/x.npy --input x=y.npy)
command_test(cli.run_unnamed_input 2 "NAME=FILE" ${run_graph} --input x.npy)
command_test(cli.run_element_limit 2 "limit of 5 elements"
             ${run_graph} --input x=${graphs}/x.npy --fetch scaled --max-elements 5)
command_test(cli.run_output_limit 2 "outputs are above the limit of 8 bytes" ${subgrad} run ${graphs}/identity.json
             --input x=${graphs}/y.npy --max-run-bytes 8 --output ${out}/unwritten)
command_test(cli.show 0 "^input x: float32.batch.*scaled = mul.x, w." ${subgrad} show ${graphs}/version1.json)
command_test(cli.show_dot 0 "^digraph" ${subgrad} show --dot ${graphs}/version1.json)
command_test(cli.show_not_a_graph 2 "passing.json.*unknown key .cases" ${subgrad} show passing.json)

set(all_cases replay ${PROJECT_SOURCE_DIR}/tests/cases)
set(all_passed "^[0-9]+ passed, 0 failed\n$")
command_test(cases.compiled 0 "\n[0-9]+ passed, 0 failed, 10 skipped\n$" ${subgrad} ${all_cases} --engine compiled --strict)
if(NOT "avx2" IN_LIST subgrad_isas)
  command_test(cases 0 "${all_passed}" ${subgrad} ${all_cases})
  return()
endif()

command_test(cli.isa_cap 0 "isa: sse2" ${with} SUBGRAD_ISA=sse2 ${subgrad} info)
foreach(isa sse2 avx2 avx512)
  command_test(cases.${isa} 0 "${all_passed}" ${with} SUBGRAD_ISA=${isa} ${subgrad} ${all_cases})
endforeach()

# Only an older processor shows that no wider instruction leaked into shared code. A sanitizer's shadow memory is too
# large for the emulator.
find_program(SUBGRAD_QEMU qemu-x86_64)
if(SUBGRAD_QEMU AND NOT CMAKE_CROSSCOMPILING AND NOT APPLE AND NOT SUBGRAD_BASELINE_ISA
   AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  set(cpus Nehalem Haswell)
  set(widest_isas sse2 avx2)
  foreach(cpu isa IN ZIP_LISTS cpus widest_isas)
    set(emulated ${with} --unset=SUBGRAD_ISA ${SUBGRAD_QEMU} -cpu ${cpu} ${subgrad})
    command_test(cli.isa_on_${cpu} 0 "isa: ${isa}" ${emulated} info)
    command_test(cases.${cpu} 0 "[0-9]+ passed, 0 failed" ${emulated} ${all_cases})
  endforeach()
endif()
