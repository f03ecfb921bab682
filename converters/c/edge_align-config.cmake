# find_package(edge_align CONFIG), with edge_align_DIR set to this folder, gives:
#   edge_align::edge_align   the static library, or on Windows the DLL
#   edge_align::shared       the shared library
#   edge_align::model        the model's bytes, if exported with --embed
#   edge_align_MODEL         the path of the model file
set(edge_align_MODEL "${CMAKE_CURRENT_LIST_DIR}/model.eam")

function(_edge_align_import name kind file)
  if(EXISTS "${CMAKE_CURRENT_LIST_DIR}/${file}" AND NOT TARGET edge_align::${name})
    add_library(edge_align::${name} ${kind} IMPORTED)
    set_target_properties(edge_align::${name} PROPERTIES
      IMPORTED_LOCATION "${CMAKE_CURRENT_LIST_DIR}/${file}"
      INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}" ${ARGN})
  endif()
endfunction()

if(WIN32)
  _edge_align_import(edge_align SHARED edge_align.dll IMPORTED_IMPLIB "${CMAKE_CURRENT_LIST_DIR}/edge_align.lib")
  _edge_align_import(shared SHARED edge_align.dll IMPORTED_IMPLIB "${CMAKE_CURRENT_LIST_DIR}/edge_align.lib")
  _edge_align_import(model STATIC edge_align_model.lib)
else()
  _edge_align_import(edge_align STATIC libedge_align.a)
  _edge_align_import(shared SHARED libedge_align.so.1)
  _edge_align_import(model STATIC libedge_align_model.a)
endif()
