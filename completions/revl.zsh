
#compdef revl

_revl_completion() {
  eval $(env _TYPER_COMPLETE_ARGS="${words[1,$CURRENT]}" _REVL_COMPLETE=complete_zsh revl)
}

compdef _revl_completion revl

