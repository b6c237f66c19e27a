if(TARGET tapegate_rules)
  tapegate_layer(scrub)
endif()
