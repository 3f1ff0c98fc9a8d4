add_executable(ullage_cli
  completion.cpp device_options.cpp info.cpp inventory.cpp main.cpp options.cpp reporting.cpp
  bandwidth/bandwidth.cpp bandwidth/measure.cpp
  explain/encoding.cpp explain/explain.cpp explain/explanation_output.cpp
  explain/verdict_json.cpp explain/verdict_text.cpp
  recordings.cpp replay/replay.cpp replay/replay_output.cpp
  report/address_map.cpp report/document.cpp report/frame_table.cpp report/page.cpp
  report/report.cpp report/timeline.cpp
  ../launcher/cannot_run.cpp ../launcher/run_${ULLAGE_SYSTEM}.cpp
  selftest/checks.cpp selftest/selftest.cpp
  watch/jobs_${ULLAGE_SYSTEM}.cpp watch/reading.cpp watch/screen.cpp watch/view.cpp watch/watch.cpp)
set_target_properties(ullage_cli PROPERTIES OUTPUT_NAME ullage)
target_include_directories(ullage_cli PRIVATE . ..)
# It links the layers themselves, so that libullage need not export their insides.
target_link_libraries(ullage_cli PRIVATE ullage_analysis ullage_json)
add_dependencies(ullage_cli ullage)
include(report/Page.cmake)

# Only on Linux does `ullage run` manage the job.
if(APPLE)
  target_sources(ullage_cli PRIVATE ../launcher/working_set.cpp)
else()
  target_sources(ullage_cli PRIVATE
    ../launcher/expandable.cpp ../launcher/group_witness.cpp ../launcher/job.cpp ../launcher/job_environment.cpp ../launcher/job_meter.cpp
    ../launcher/limit_warning.cpp ../launcher/post_mortem.cpp ../launcher/private_folder.cpp ../launcher/request.cpp ../launcher/summary.cpp
    ../launcher/summary_json.cpp ../launcher/summary_text.cpp ../launcher/own_memory.cpp ../launcher/process_roll.cpp
    ../launcher/traces.cpp ../launcher/unpooled_text.cpp)
  target_compile_definitions(ullage_cli PRIVATE
    ULLAGE_BIN_TO_LIB="${ULLAGE_BIN_TO_LIB}"
    ULLAGE_HOOKS="ullage/$<TARGET_FILE_NAME:ullage_hooks>"
    ULLAGE_HOOKS_WITH_NEW="ullage/$<TARGET_FILE_NAME:ullage_hooks_with_new>")
  add_dependencies(ullage_cli ullage_hooks)
endif()

# The hooks need these two, so an image that is made from the command's `ldd` must get them.
if(NOT APPLE)
  target_link_libraries(ullage_cli PRIVATE
    -Wl,--push-state,--no-as-needed,-l:libdl.so.2,-l:libpthread.so.0,--pop-state)
endif()
