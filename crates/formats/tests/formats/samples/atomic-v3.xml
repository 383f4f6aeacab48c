<plan format="hcclang-plan" version="3" name="atomic" target="aiv-recorded" origin="recorded" counts="any" grain="1">
  <collective kind="reduce" ranks="3" root="0"/>
  <rank id="0">
    <queue id="0">
      <copy piece="0..1" src="0:input[0]" dst="0:output[0]"/>
      <signal to="1" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="1" flag="0"/>
      <wait from="2" flag="0"/>
    </queue>
  </rank>
  <rank id="1">
    <queue id="0">
      <wait from="0" flag="ready"/>
      <reduce piece="0..1" src="1:input[0]" dst="0:output[0]" atomic="true"/>
      <signal to="0" flag="0"/>
    </queue>
  </rank>
  <rank id="2">
    <queue id="0">
      <wait from="0" flag="ready"/>
      <reduce piece="0..1" src="2:input[0]" dst="0:output[0]" atomic="true"/>
      <signal to="0" flag="0"/>
    </queue>
  </rank>
</plan>
